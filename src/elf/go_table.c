#include "elf/go_table.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

enum { FLAG_TOP_FRAME = 1, FLAG_SP_WRITE = 2, INDEX_ENTRY_SIZE = 8 };

struct go_table go_table_of(struct image *image)
{
    struct span bytes = image_section(image, ".gopclntab").bytes;
    if (!bytes.size)
        bytes = image_section(image, ".data.rel.ro.gopclntab").bytes;
    struct cursor header = cursor_over(bytes);
    uint32_t magic = cursor_u32(&header);
    cursor_u16(&header);
    struct go_table table = {.instruction_size = cursor_u8(&header),
                             .has_start_lines = magic == MAGIC_1_20};
    uint8_t word = cursor_u8(&header);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || word != image->word_size)
        return (struct go_table){0};
    table.function_count = cursor_uint(&header, word);
    cursor_uint(&header, word);
    table.text_start = cursor_uint(&header, word);
    table.names = span_from(bytes, cursor_uint(&header, word));
    cursor_take_array(&header, 2, word);
    table.values = span_from(bytes, cursor_uint(&header, word));
    table.functions = span_from(bytes, cursor_uint(&header, word));
    /* The start of the text can be left to a relocation, and then reads as 0. */
    if (header.failed || table.function_count >= table.functions.size / INDEX_ENTRY_SIZE ||
        !image_code_segment(image, table.text_start))
        return (struct go_table){0};
    return table;
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    struct cursor entry = cursor_over(span_from(table->functions, index * INDEX_ENTRY_SIZE));
    return table->text_start + cursor_u32(&entry);
}

static bool read_function(const struct go_table *table, uint64_t index, struct go_function *out)
{
    struct cursor entry = cursor_over(span_from(table->functions, index * INDEX_ENTRY_SIZE + 4));
    struct cursor record = cursor_over(span_from(table->functions, cursor_u32(&entry)));
    *out = (struct go_function){.start = start_of(table, index), .end = start_of(table, index + 1)};
    cursor_u32(&record);
    out->name = span_string(table->names, cursor_u32(&record));
    cursor_take(&record, 8);
    out->frame_sizes = cursor_u32(&record);
    cursor_take(&record, table->has_start_lines ? 21 : 17);
    uint8_t flags = cursor_u8(&record);
    /* The signal handler is marked as outermost, but it interrupted a goroutine. */
    out->switches_stacks = strcmp(out->name, "runtime.sigtramp") == 0 ||
                           ((flags & FLAG_SP_WRITE) && !(flags & FLAG_TOP_FRAME));
    out->is_outermost = (flags & FLAG_TOP_FRAME) && !out->switches_stacks;
    return !record.failed && out->start < out->end;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out)
{
    uint64_t low = 0, high = table->function_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && read_function(table, low - 1, out) && address < out->end;
}

bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size)
{
    struct cursor steps = cursor_over(span_from(table->values, function->frame_sizes));
    uint32_t value = -1;
    for (uint64_t end = function->start; function->frame_sizes && !steps.failed;) {
        uint32_t change = cursor_uleb(&steps);
        if (!change && end != function->start)
            break;
        value += (change >> 1) ^ -(change & 1);
        end += cursor_uleb(&steps) * table->instruction_size;
        if (address < end) {
            *size = (int32_t)value;
            return *size >= 0 && *size < INT32_MAX / 2;
        }
    }
    return false;
}

void go_table_add_symbols(const struct go_table *table, struct symbols *symbols)
{
    struct go_function function;
    for (uint64_t i = 0; i < table->function_count; i++) {
        if (read_function(table, i, &function) && *function.name)
            symbols_add(symbols, (struct symbol){.address = function.start,
                                                 .name = function.name,
                                                 .size = function.end - function.start,
                                                 .rank = SYMBOL_WEAK});
    }
}
