#include "elf/go_module.h"

#include <ctype.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

/* The words of runtime.moduledata. A slice is three: its address, length and capacity. */
enum {
    WORD_TABLE = 0,
    WORD_FIRST_SLICE = 1,
    WORD_INDEX_SLICE = 16,
    WORD_MAX_PC = 21,
    WORD_TEXT = 22,
    WORD_FUNCTION_DATA_1_18 = 38,
    WORD_FUNCTION_DATA_1_20 = 40,
    WORD_COUNT
};

/* Each try reads all relocations. */
enum { MAX_TRIES = 8 };
enum { MIN_FUNCTION_BYTES = 48 };

/* The table has no section of its own once a C linker has made a PIE, but this data has. */
static struct section data_of(struct image *image)
{
    struct section data = image_section(image, ".go.module");
    if (!data.bytes.size)
        data = image_section(image, ".noptrdata");
    if (image->sections.count > 1 || !image->segments.count)
        return data;
    uint64_t last = image->segments.items[image->segments.count - 1].address;
    return (struct section){.bytes = image_bytes_at(image, last), .address = last};
}

static uint64_t word_at(const struct image *image, struct span words, size_t index)
{
    struct cursor cursor = cursor_over(span_from(words, index * image->word_size));
    return cursor_uint(&cursor, image->word_size);
}

/* Lengths need no relocation, so they can be recognised in any file. */
static bool has_table_slices(const struct image *image, struct span words)
{
    for (size_t slice = WORD_FIRST_SLICE; slice <= WORD_INDEX_SLICE; slice += 3) {
        uint64_t length = word_at(image, words, slice + 1);
        if (!length || length != word_at(image, words, slice + 2) || length > image->bytes.size)
            return false;
    }
    /* The last slice is the index of the functions, which the one before it holds with the rest. */
    return word_at(image, words, WORD_INDEX_SLICE - 2) / MIN_FUNCTION_BYTES >=
               word_at(image, words, WORD_INDEX_SLICE + 1) - 1 &&
           word_at(image, words, WORD_INDEX_SLICE - 3) == word_at(image, words, WORD_INDEX_SLICE);
}

/* Some linkers leave an address to its relocation alone. Those of 32-bit CPUs have no addends. */
static void apply_addends(const struct image *image, uint64_t address, uint64_t *words)
{
    uint32_t relative = image->machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
    uint64_t room = image->word_size == 8 ? image->bytes.size : 0;
    vector_each (section, &image->sections) {
        const GElf_Shdr *header = &section->fields;
        if (header->sh_type != SHT_RELA || header->sh_size > room)
            continue;
        room -= header->sh_size;
        struct cursor table =
            cursor_over(span_slice(image->bytes, header->sh_offset, header->sh_size));
        while (table.left) {
            uint64_t index = (cursor_u64(&table) - address) / sizeof *words;
            uint64_t info = cursor_u64(&table), addend = cursor_u64(&table);
            if (index < WORD_COUNT && ELF64_R_TYPE(info) == relative)
                words[index] = addend;
        }
    }
}

static bool read_module(const struct image *image, struct section data, struct go_module *out)
{
    uint64_t words[WORD_COUNT];
    for (size_t i = 0; i < WORD_COUNT; i++)
        words[i] = word_at(image, data.bytes, i);
    apply_addends(image, data.address, words);
    uint64_t bias = image_bytes_at(image, words[WORD_TABLE]).size ? 0 : image->load_bias;
    struct cursor header = cursor_over(image_bytes_at(image, words[WORD_TABLE] - bias));
    uint32_t magic = cursor_u32(&header);
    size_t function_data = magic == MAGIC_1_20 ? WORD_FUNCTION_DATA_1_20 : WORD_FUNCTION_DATA_1_18;
    *out = (struct go_module){.table = words[WORD_TABLE] - bias,
                              .text = words[WORD_TEXT] - bias,
                              .code_end = words[WORD_MAX_PC] - bias,
                              .function_data = words[function_data] - bias,
                              .function_count = words[WORD_INDEX_SLICE + 1] - 1,
                              .is_since_1_20 = magic == MAGIC_1_20};
    return magic == MAGIC_1_18 || magic == MAGIC_1_20;
}

bool go_module_find(struct image *image, struct go_module *out)
{
    struct section data = data_of(image);
    size_t word = image->word_size, tries = 0;
    for (size_t at = -data.address % word;
         at + WORD_COUNT * word <= data.bytes.size && tries < MAX_TRIES; at += word) {
        struct section rest = {.bytes = span_from(data.bytes, at), .address = data.address + at};
        if (!has_table_slices(image, rest.bytes))
            continue;
        if (read_module(image, rest, out))
            return true;
        tries++;
    }
    return false;
}

unsigned go_minor_version(struct image *image)
{
    enum { HEADER_SIZE = 32 };
    static const char prefix[] = "go1.";
    struct cursor info =
        cursor_over(span_from(image_section(image, ".go.buildinfo").bytes, HEADER_SIZE));
    struct span version = cursor_take(&info, cursor_uleb(&info));
    if (!span_starts_with(version, prefix, strlen(prefix)))
        return 0;
    unsigned minor = 0;
    for (size_t at = strlen(prefix); at < version.size && isdigit(version.bytes[at]); at++)
        minor = minor * 10 + (version.bytes[at] - '0');
    return minor;
}
