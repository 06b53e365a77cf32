#include "process/process_memory.h"

#include "base/clock.h"

#include <errno.h>

enum { MAX_PAGES = 1024 };

struct memory_page {
    uint64_t address;
    uint64_t read_ns; /* of the last try */
    bool is_current;  /* that try succeeded */
    bool has_bytes;   /* any did */
    uint8_t bytes[MEMORY_PAGE_BYTES];
};

static struct memory_page *find_or_add(struct process_memory *memory, uint64_t address)
{
    struct memory_page *page = map_get_pointer(&memory->pages_by_address, address);
    if (LIKELY(page) || memory->error)
        return page;
    if (memory->pages.count < MAX_PAGES) {
        vector_push(&memory->pages, page = NEW(struct memory_page));
    } else {
        page = memory->pages.items[memory->next_evicted++ % MAX_PAGES];
        map_set(&memory->pages_by_address, page->address, 0);
    }
    page->address = address;
    page->read_ns = 0;
    page->is_current = page->has_bytes = false;
    map_set_pointer(&memory->pages_by_address, address, page);
    return page;
}

static bool read_source(struct process_memory *memory, uint64_t address, uint8_t *out, size_t size)
{
    int code = memory->source.read(memory->source.context, address, out, size);
    memory->error = code == ESRCH || code == EPERM ? code : 0;
    memory->newest_ns = monotonic_ns();
    return !code;
}

static const uint8_t *page_bytes(struct process_memory *memory, uint64_t address, bool is_constant)
{
    struct memory_page *page = find_or_add(memory, address);
    if (!page)
        return NULL;
    if (is_constant && page->has_bytes)
        return page->bytes;
    if (page->read_ns <= memory->sample_ns) {
        if (memory->error)
            return NULL;
        page->read_ns = monotonic_ns();
        page->is_current = read_source(memory, address, page->bytes, MEMORY_PAGE_BYTES);
        page->has_bytes |= page->is_current;
    }
    return page->is_current ? page->bytes : NULL;
}

static bool read_pages(struct process_memory *memory, uint64_t address, uint8_t *out, size_t size,
                       bool is_constant)
{
    while (size) {
        size_t offset = address % MEMORY_PAGE_BYTES, part = MIN(size, MEMORY_PAGE_BYTES - offset);
        const uint8_t *bytes =
            address > offset ? page_bytes(memory, address - offset, is_constant) : NULL;
        if (!bytes)
            return false;
        memcpy(out, bytes + offset, part);
        address += part;
        out += part;
        size -= part;
    }
    return true;
}

bool process_memory_read(struct process_memory *memory, uint64_t address, void *out, size_t size)
{
    return read_pages(memory, address, out, size, false);
}

bool process_memory_read_constant(struct process_memory *memory, uint64_t address, void *out,
                                  size_t size)
{
    return read_pages(memory, address, out, size, true);
}

bool process_memory_read_once(struct process_memory *memory, uint64_t address, void *out,
                              size_t size)
{
    return size < MEMORY_PAGE_BYTES ? process_memory_read(memory, address, out, size)
                                    : !memory->error && read_source(memory, address, out, size);
}

uint64_t process_memory_number(struct process_memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return process_memory_read(memory, address, &number, size) ? number : 0;
}

bool process_memory_string(struct process_memory *memory, uint64_t address, char *out, size_t size)
{
    for (size_t at = 0, part; at < size; at += part) {
        part = MIN(size - at, MEMORY_PAGE_BYTES - (address + at) % MEMORY_PAGE_BYTES);
        if (!process_memory_read(memory, address + at, out + at, part))
            return false;
        if (memchr(out + at, 0, part))
            return true;
    }
    return false;
}

void process_memory_refresh(struct process_memory *memory)
{
    memory->sample_ns = monotonic_ns();
}

void process_memory_deinit(struct process_memory *memory)
{
    vector_each (page, &memory->pages)
        free(*page);
    vector_free(&memory->pages);
    map_deinit(&memory->pages_by_address);
}
