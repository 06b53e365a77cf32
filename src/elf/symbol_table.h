/* The entries of an image's symbol tables, as they are stored. */
#pragma once

#include "elf/image.h"

/** Empty if the section is cut, compressed or has no bytes in the file. */
struct span symbol_table_bytes(const struct image *image, const GElf_Shdr *header);
/** The ELF address that the dynamic section gives for @p tag, or 0. */
uint64_t symbol_table_dynamic_address(const struct image *image, uint64_t tag);

/** Not through libelf, which another thread may be using. */
static inline bool symbol_table_next(struct cursor *table, const struct image *image, GElf_Sym *out)
{
    Elf32_Sym narrow;
    size_t size = image->word_size == 8 ? sizeof *out : sizeof narrow;
    struct span bytes = cursor_take(table, size);
    if (!bytes.size)
        return false;
    if (image->word_size == 8) {
        memcpy(out, bytes.bytes, sizeof *out);
    } else {
        memcpy(&narrow, bytes.bytes, sizeof narrow);
        *out = (GElf_Sym){.st_name = narrow.st_name,
                          .st_info = narrow.st_info,
                          .st_shndx = narrow.st_shndx,
                          .st_value = narrow.st_value,
                          .st_size = narrow.st_size};
    }
    return true;
}
