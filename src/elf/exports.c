#include "elf/exports.h"

#include "elf/symbol_table.h"

static struct span dynamic_bytes(const struct image *image, uint64_t tag)
{
    uint64_t address = symbol_table_dynamic_address(image, tag);
    return address ? image_bytes_at(image, address) : (struct span){0};
}

static uint32_t word_at(struct span words, uint64_t index)
{
    struct cursor cursor = cursor_over(span_from(words, 4 * index));
    return cursor_u32(&cursor);
}

static uint64_t address_if_named(const GElf_Sym *entry, struct span names, const char *name)
{
    bool is_it = entry->st_shndx != SHN_UNDEF &&
                 span_starts_with(span_from(names, entry->st_name), name, strlen(name) + 1);
    return is_it ? entry->st_value : 0;
}

static uint64_t export_if_named(const struct image *image, uint64_t index, const char *name)
{
    size_t size = image->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    struct cursor table = cursor_over(span_from(dynamic_bytes(image, DT_SYMTAB), index * size));
    GElf_Sym entry;
    return symbol_table_next(&table, image, &entry)
               ? address_if_named(&entry, dynamic_bytes(image, DT_STRTAB), name)
               : 0;
}

static uint64_t find_by_gnu_hash(const struct image *image, struct span table, const char *name)
{
    uint32_t hash = elf_gnu_hash(name), bucket_count = word_at(table, 0), first = word_at(table, 1);
    uint64_t buckets = 4 + (uint64_t)word_at(table, 2) * image->word_size / 4;
    uint64_t index = bucket_count ? word_at(table, buckets + hash % bucket_count) : 0;
    for (; index && index >= first; index++) {
        uint32_t chained = word_at(table, buckets + bucket_count + index - first);
        uint64_t address = (chained ^ hash) <= 1 ? export_if_named(image, index, name) : 0;
        if (address || chained & 1 || !chained)
            return address;
    }
    return 0;
}

static uint64_t find_by_sysv_hash(const struct image *image, struct span table, const char *name)
{
    uint32_t bucket_count = word_at(table, 0);
    uint64_t index = bucket_count ? word_at(table, 2 + elf_hash(name) % bucket_count) : 0;
    /* A damaged chain can be a circle. */
    for (size_t left = table.size / 4; index && left; left--) {
        uint64_t address = export_if_named(image, index, name);
        if (address)
            return address;
        index = word_at(table, 2 + index + bucket_count);
    }
    return 0;
}

uint64_t image_find_export(struct image *image, const char *name)
{
    struct span table = dynamic_bytes(image, DT_GNU_HASH);
    return table.size ? find_by_gnu_hash(image, table, name)
                      : find_by_sysv_hash(image, dynamic_bytes(image, DT_HASH), name);
}

uint64_t image_find_symbol(struct image *image, const char *name)
{
    uint64_t address = image_find_export(image, name);
    vector_each (section, &image->sections) {
        const GElf_Shdr *header = &section->fields;
        if (header->sh_type != SHT_SYMTAB || header->sh_link >= image->sections.count)
            continue;
        struct span names =
            symbol_table_bytes(image, &image->sections.items[header->sh_link].fields);
        struct cursor table = cursor_over(symbol_table_bytes(image, header));
        for (GElf_Sym entry; !address && symbol_table_next(&table, image, &entry);)
            address = address_if_named(&entry, names, name);
        break;
    }
    return address;
}
