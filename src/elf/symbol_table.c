#include "elf/symbol_table.h"

struct span symbol_table_bytes(const struct image *image, const GElf_Shdr *header)
{
    struct span bytes = span_slice(image->bytes, header->sh_offset, header->sh_size);
    bool is_whole = bytes.size == header->sh_size && header->sh_type != SHT_NOBITS;
    return is_whole && !(header->sh_flags & SHF_COMPRESSED) ? bytes : (struct span){0};
}

uint64_t symbol_table_dynamic_address(const struct image *image, uint64_t tag)
{
    for (struct cursor entries = cursor_over(image->dynamic); entries.left;) {
        uint64_t found = cursor_uint(&entries, image->word_size);
        uint64_t address = cursor_uint(&entries, image->word_size);
        if (found == tag)
            return image_bytes_at(image, address).size ? address : address - image->load_bias;
        if (found == DT_NULL)
            break;
    }
    return 0;
}
