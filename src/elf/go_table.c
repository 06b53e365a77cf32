#include "elf/go_table.h"

#include "elf/go_module.h"

enum { FLAG_TOP_FRAME = 1, FLAG_SP_WRITE = 2, FLAG_ASSEMBLY = 4, INDEX_ENTRY_SIZE = 8 };
enum { PCDATA_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3, MAX_INLINE_DEPTH = 256 };

static uint32_t u32_at(struct span bytes, uint64_t offset)
{
    struct cursor cursor = cursor_over(span_from(bytes, offset));
    return cursor_u32(&cursor);
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
    return table->text_start + u32_at(table->functions, index * INDEX_ENTRY_SIZE);
}

struct go_table go_table_of(struct image *image)
{
    struct go_module module;
    if (!go_module_find(image, &module))
        return (struct go_table){0};
    struct span bytes = image_bytes_at(image, module.table);
    struct cursor header = cursor_over(span_from(bytes, 6));
    struct go_table table = {.function_data = image_bytes_at(image, module.function_data),
                             .text_start = module.text,
                             .instruction_size = cursor_u8(&header),
                             .is_since_1_20 = module.is_since_1_20};
    table.has_sound_frame_pointers = image->machine == EM_X86_64 || (image->machine == EM_AARCH64 &&
                                                                     go_minor_version(image) >= 21);
    if (cursor_u8(&header) != image->word_size)
        return (struct go_table){0};
    table.function_count = cursor_uint(&header, image->word_size);
    cursor_take_array(&header, 2, image->word_size);
    struct span *parts[] = {&table.names, &table.units, &table.files, &table.values,
                            &table.functions};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        *parts[i] = span_from(bytes, cursor_uint(&header, image->word_size));
    /* The ends differ where a C linker has put its own code among the parts of a huge program. */
    if (header.failed || table.function_count != module.function_count ||
        table.function_count >= table.functions.size / INDEX_ENTRY_SIZE ||
        start_of(&table, table.function_count) != module.code_end ||
        !image_code_segment(image, table.text_start))
        return (struct go_table){0};
    return table;
}

static bool read_function(const struct go_table *table, uint64_t index, struct go_function *out)
{
    uint32_t offset = u32_at(table->functions, index * INDEX_ENTRY_SIZE + 4);
    struct cursor record = cursor_over(span_from(table->functions, offset));
    *out = (struct go_function){.start = start_of(table, index), .end = start_of(table, index + 1)};
    cursor_u32(&record);
    out->name = span_string(table->names, cursor_u32(&record));
    cursor_take(&record, 8);
    out->frame_sizes = cursor_u32(&record);
    out->files = cursor_u32(&record);
    out->lines = cursor_u32(&record);
    uint32_t pcdata_count = cursor_u32(&record);
    out->first_file = cursor_u32(&record);
    cursor_take(&record, table->is_since_1_20 ? 5 : 1);
    uint8_t flags = cursor_u8(&record);
    out->is_top_frame = flags & FLAG_TOP_FRAME;
    out->is_assembly = flags & FLAG_ASSEMBLY;
    out->writes_sp = flags & FLAG_SP_WRITE;
    cursor_u8(&record);
    uint8_t funcdata_count = cursor_u8(&record);
    out->inlined_calls =
        u32_at(cursor_take_array(&record, pcdata_count, 4), PCDATA_INLINE_INDEX * 4);
    struct span funcdata = cursor_take_array(&record, funcdata_count, 4);
    if (funcdata_count > FUNCDATA_INLINE_TREE)
        out->inline_tree =
            span_from(table->function_data, u32_at(funcdata, FUNCDATA_INLINE_TREE * 4));
    return !record.failed && out->start < out->end && out->frame_sizes;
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

/* A table of values is pairs of a change and of how far it holds. -1 stands for no value. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t values, uint64_t address)
{
    struct cursor steps = cursor_over(span_from(table->values, values));
    uint32_t value = -1;
    for (uint64_t end = function->start; values && !steps.failed;) {
        uint32_t change = cursor_uleb(&steps);
        uint64_t length = cursor_uleb(&steps) * table->instruction_size;
        if (!change && (end != function->start || !length))
            break;
        value += (change >> 1) ^ -(change & 1);
        end += length;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size)
{
    *size = value_at(table, function, function->frame_sizes, address);
    return *size >= 0 && *size < INT32_MAX / 2;
}

static struct go_position position_at(const struct go_table *table,
                                      const struct go_function *function, uint64_t address,
                                      const char *name)
{
    int32_t file = value_at(table, function, function->files, address);
    int32_t line = value_at(table, function, function->lines, address);
    uint32_t offset = u32_at(table->units, ((uint64_t)function->first_file + file) * 4);
    const char *path = file < 0 ? "" : span_string(table->files, offset);
    return *path ? (struct go_position){.function = name, .file = path, .line = MAX(line, 0)}
                 : (struct go_position){.function = name};
}

struct inlined_call {
    const char *name;
    uint64_t address; /* of an instruction that has the position of the call */
};

static bool read_inlined_call(const struct go_table *table, const struct go_function *function,
                              int32_t index, struct inlined_call *out)
{
    size_t size = table->is_since_1_20 ? 16 : 20, skipped = table->is_since_1_20 ? 4 : 12;
    struct cursor entry =
        cursor_over(span_from(function->inline_tree, (uint64_t)index * size + skipped));
    uint32_t name = cursor_u32(&entry);
    *out = (struct inlined_call){.name = span_string(table->names, name),
                                 .address = function->start + cursor_u32(&entry)};
    bool starts_name = !name || !*span_string(table->names, name - 1);
    return !entry.failed && *out->name && starts_name && out->address < function->end;
}

void go_table_positions(const struct go_table *table, const struct go_function *function,
                        uint64_t address, go_position_list *out)
{
    out->count = 0;
    for (int32_t index;
         (index = value_at(table, function, function->inlined_calls, address)) >= 0;) {
        struct inlined_call call;
        /* The line is that of a function which cannot be named. */
        if (out->count == MAX_INLINE_DEPTH || !read_inlined_call(table, function, index, &call)) {
            out->count = 0;
            vector_push(out, (struct go_position){.function = function->name});
            return;
        }
        vector_push(out, position_at(table, function, address, call.name));
        address = call.address;
    }
    vector_push(out, position_at(table, function, address, function->name));
}

/* A symtab adds ".abi0" to the names of assembly, and spells some characters otherwise. */
void go_table_replace_symbols(const struct go_table *table, struct symbols *symbols)
{
    struct go_function function;
    if (!table->function_count)
        return;
    size_t kept = 0;
    vector_each (symbol, &symbols->sorted)
        if (!go_table_find(table, symbol->address, &function))
            symbols->sorted.items[kept++] = *symbol;
    symbols->sorted.count = kept;
    for (uint64_t i = 0; i < table->function_count; i++) {
        if (read_function(table, i, &function) && *function.name)
            symbols_add(symbols, (struct symbol){.address = function.start,
                                                 .name = function.name,
                                                 .size = function.end - function.start,
                                                 .rank = SYMBOL_GLOBAL});
    }
}
