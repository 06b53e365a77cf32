#include "elf/usdt.h"

enum { NOTE_STAPSDT = 3 };

static struct span take_padded(struct cursor *notes, uint32_t size)
{
    return span_slice(cursor_take(notes, ((uint64_t)size + 3) & ~UINT64_C(3)), 0, size);
}

usdt_sites usdt_list(struct image *image)
{
    usdt_sites sites = {0};
    uint64_t base = image_section(image, ".stapsdt.base").address;
    struct cursor notes = cursor_over(image_section(image, ".note.stapsdt").bytes);
    while (notes.left) {
        uint32_t owner_size = cursor_u32(&notes), size = cursor_u32(&notes),
                 type = cursor_u32(&notes);
        struct span owner = take_padded(&notes, owner_size);
        struct cursor body = cursor_over(take_padded(&notes, size));
        struct usdt_site site = {.address = cursor_uint(&body, image->word_size)};
        /* A tool that moves the sections after linking leaves the notes as they were. */
        uint64_t noted_base = cursor_uint(&body, image->word_size),
                 shift = base ? base - noted_base : 0;
        site.address += shift;
        site.semaphore = cursor_uint(&body, image->word_size);
        site.semaphore += site.semaphore ? shift : 0;
        site.provider = cursor_string(&body);
        site.name = cursor_string(&body);
        site.arguments = cursor_string(&body);
        if (type == NOTE_STAPSDT && span_starts_with(owner, "stapsdt", sizeof "stapsdt") &&
            !body.failed)
            vector_push(&sites, site);
    }
    return sites;
}
