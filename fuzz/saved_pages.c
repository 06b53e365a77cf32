#include "saved_pages.h"

#include <errno.h>

struct page_change {
    uint16_t page, offset;
    uint8_t flipped_bits[4];
};

void saved_pages_load(struct saved_pages *pages, struct cursor *file)
{
    while (file->left) {
        uint64_t address = cursor_u64(file);
        map_set_pointer(&pages->by_address, address, cursor_take(file, MEMORY_PAGE_BYTES).bytes);
    }
}

static int read_page(struct saved_pages *pages, uint64_t address, uint8_t *out)
{
    const uint8_t *page = map_get_pointer(&pages->by_address, address);
    if (!page)
        return EFAULT;
    memcpy(out, page, MEMORY_PAGE_BYTES);
    if (!pages->changes.bytes && !map_get(&pages->ordinals, address))
        map_set(&pages->ordinals, address, pages->ordinals.count + 1);
    uint64_t ordinal = map_get(&pages->ordinals, address);
    struct page_change change;
    for (size_t at = 0; at + sizeof change <= pages->changes.size; at += sizeof change) {
        memcpy(&change, pages->changes.bytes + at, sizeof change);
        if (change.page % pages->ordinals.count + 1 != ordinal)
            continue;
        for (size_t i = 0; i < sizeof change.flipped_bits; i++)
            out[(change.offset + i) % MEMORY_PAGE_BYTES] ^= change.flipped_bits[i];
    }
    return 0;
}

static int read_memory(void *context, uint64_t address, uint8_t *out, size_t size)
{
    for (size_t at = 0, part; at < size; at += part) {
        uint8_t page[MEMORY_PAGE_BYTES];
        size_t offset = (address + at) % MEMORY_PAGE_BYTES;
        part = MIN(size - at, MEMORY_PAGE_BYTES - offset);
        if (read_page(context, address + at - offset, page))
            return EFAULT;
        memcpy(out + at, page + offset, part);
    }
    return 0;
}

struct memory_source saved_pages_source(struct saved_pages *pages, struct span changes)
{
    pages->changes = changes;
    return (struct memory_source){.context = pages, .read = read_memory};
}
