#include "dwarf/debug_lines.h"

#include <dwarf.h>

enum { MAX_FILE = (1 << 22) - 1, MAX_COLUMN = (1 << 10) - 1 };

struct program {
    struct line_table *table;
    struct cursor cursor;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    struct span operand_counts;
    struct line_row row, entry_row;
    uint32_t discriminator; /* of the next row alone */
    bool keeps_discriminators;
    size_t first_row; /* of the current sequence */
};

/* Version 5 describes the columns of its lists of directories and files. */
static void read_described_list(struct line_table *table, const struct debug_unit *unit,
                                struct debug_format format, struct cursor *header, bool is_files)
{
    uint64_t contents[UINT8_MAX], forms[UINT8_MAX];
    uint8_t column_count = cursor_u8(header);
    for (int i = 0; i < column_count; i++) {
        contents[i] = cursor_uleb(header);
        forms[i] = cursor_uleb(header);
    }
    uint64_t count = cursor_uleb(header);
    for (count = MIN(count, header->left); count && !header->failed; count--) {
        struct line_file entry = {.name = ""};
        for (int i = 0; i < column_count; i++) {
            const uint8_t *start = header->at;
            struct debug_value value = debug_read_value(header, format, forms[i]);
            if (contents[i] == DW_LNCT_path)
                entry.name = debug_unit_string(unit, value);
            else if (contents[i] == DW_LNCT_directory_index)
                entry.directory = value.number;
            else if (contents[i] == DW_LNCT_MD5 && forms[i] == DW_FORM_data16 && value.form)
                entry.md5 = memcmp(start, (uint8_t[MD5_SIZE]){0}, MD5_SIZE) ? start : NULL;
        }
        vector_push(is_files ? &table->files : &table->directories, entry);
    }
}

static void read_plain_lists(struct line_table *table, const struct debug_unit *unit,
                             struct cursor *header)
{
    vector_push(
        &table->directories,
        (struct line_file){.name = debug_unit_string(unit, unit->root.fields[FIELD_DIRECTORY])});
    for (const char *name; *(name = cursor_string(header));)
        vector_push(&table->directories, (struct line_file){.name = name});
    vector_push(&table->files, (struct line_file){.name = ""});
    for (const char *name; *(name = cursor_string(header));) {
        vector_push(&table->files,
                    (struct line_file){.name = name, .directory = cursor_uleb(header)});
        cursor_uleb(header);
        cursor_uleb(header);
    }
}

static bool read_header(struct program *program, const struct debug_unit *unit)
{
    struct debug_value offset = unit->root.fields[FIELD_LINE_TABLE];
    struct cursor section =
        cursor_over(span_from(debug_file_section(unit->file, DEBUG_LINE), offset.number));
    struct debug_format format = unit->format;
    program->cursor = debug_take_sized(&section, &format.offset_size);
    uint16_t version = cursor_u16(&program->cursor);
    if (!offset.form || version < 2 || version > 5)
        return false;
    cursor_take(&program->cursor, version == 5 ? 2 : 0);
    struct cursor header = cursor_over(
        cursor_take(&program->cursor, cursor_uint(&program->cursor, format.offset_size)));
    program->instruction_size = cursor_u8(&header);
    cursor_take(&header, version >= 4 ? 2 : 1);
    program->line_base = (int8_t)cursor_u8(&header);
    program->line_range = cursor_u8(&header);
    program->opcode_base = cursor_u8(&header);
    program->operand_counts = cursor_take(&header, program->opcode_base - UINT64_C(1));
    if (version == 5) {
        read_described_list(program->table, unit, format, &header, false);
        read_described_list(program->table, unit, format, &header, true);
    } else {
        read_plain_lists(program->table, unit, &header);
    }
    return !header.failed && program->line_range;
}

/* Of several rows for one address, the last describes the instruction. */
static void add_row(struct program *program)
{
    struct line_table *table = program->table;
    if (table->rows.count == program->first_row)
        program->entry_row = program->row;
    else if (table->rows.items[table->rows.count - 1].address == program->row.address)
        table->rows.count--;
    if (UNLIKELY(program->keeps_discriminators))
        *vector_at(&table->discriminators, table->rows.count) = program->discriminator;
    program->discriminator = 0;
    vector_push(&table->rows, program->row);
}

static void end_sequence(struct program *program)
{
    struct line_table *table = program->table;
    size_t first = program->first_row;
    if (table->rows.count > first) {
        range_index_add(&table->by_address, table->rows.items[first].address, program->row.address,
                        table->sequences.count);
        vector_push(&table->sequences,
                    (struct line_sequence){.first = first,
                                           .count = table->rows.count - first,
                                           .entry_file = program->entry_row.file,
                                           .entry_line = program->entry_row.line});
    }
    program->first_row = table->rows.count;
    program->discriminator = 0;
    program->row = (struct line_row){.file = 1, .line = 1};
}

static void run_extended(struct program *program)
{
    struct cursor operands =
        cursor_over(cursor_take(&program->cursor, cursor_uleb(&program->cursor)));
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(program);
    else if (opcode == DW_LNE_set_address)
        program->row.address = cursor_uint(&operands, MIN(operands.left, 8));
    else if (opcode == DW_LNE_set_discriminator)
        program->discriminator = cursor_uleb(&operands);
}

static void advance(struct program *program, uint64_t instructions)
{
    program->row.address += instructions * program->instruction_size;
}

static void run_standard(struct program *program, uint8_t opcode)
{
    struct cursor *cursor = &program->cursor;
    uint64_t operand;
    switch (opcode) {
    case 0:
        run_extended(program);
        break;
    case DW_LNS_copy:
        add_row(program);
        break;
    case DW_LNS_advance_pc:
        advance(program, cursor_uleb(cursor));
        break;
    case DW_LNS_advance_line:
        program->row.line += (uint32_t)cursor_sleb(cursor);
        break;
    case DW_LNS_set_file:
        operand = cursor_uleb(cursor);
        program->row.file = MIN(operand, MAX_FILE);
        break;
    case DW_LNS_set_column:
        operand = cursor_uleb(cursor);
        program->row.column = operand <= MAX_COLUMN ? operand : 0;
        break;
    case DW_LNS_const_add_pc:
        advance(program, (UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        program->row.address += cursor_u16(cursor);
        break;
    default:
        for (int i = 0; i < program->operand_counts.bytes[opcode - 1]; i++)
            cursor_uleb(cursor);
    }
}

void line_table_init_files(struct line_table *table, const struct debug_unit *unit)
{
    *table = (struct line_table){0};
    read_header(&(struct program){.table = table}, unit);
}

void line_table_init(struct line_table *table, const struct debug_unit *unit,
                     bool with_discriminators)
{
    *table = (struct line_table){0};
    struct program program = {
        .table = table, .row = {.file = 1, .line = 1}, .keeps_discriminators = with_discriminators};
    if (!read_header(&program, unit))
        return;
    while (program.cursor.left) {
        uint8_t opcode = cursor_u8(&program.cursor);
        if (opcode < program.opcode_base) {
            run_standard(&program, opcode);
            continue;
        }
        opcode -= program.opcode_base;
        advance(&program, opcode / program.line_range);
        program.row.line += program.line_base + opcode % program.line_range;
        add_row(&program);
    }
    range_index_finish(&table->by_address);
}

static const struct line_row *row_in(const struct line_table *table, const struct range *range,
                                     uint64_t address)
{
    struct line_sequence sequence = table->sequences.items[range->value];
    VECTOR(const struct line_row) rows = {.items = table->rows.items + sequence.first,
                                          .count = sequence.count};
    size_t after = vector_rank(&rows, address, address);
    return after ? &rows.items[after - 1] : NULL;
}

/* The sequence before that of @p range, if it is for the same code; or NULL. */
static const struct range *folded_with(const struct line_table *table, const struct range *range)
{
    return range > table->by_address.sorted.items && range[-1].start == range->start &&
                   range[-1].end == range->end
               ? range - 1
               : NULL;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
                                       bool *is_folded)
{
    const struct range *range = range_index_find(&table->by_address, address);
    *is_folded = range && folded_with(table, range);
    return range ? row_in(table, range, address) : NULL;
}

/* Nothing ties a sequence to its function, but that it begins at or soon after the declaration. */
const struct line_row *line_table_find_folded(struct line_table *table, uint64_t address,
                                              const char *path, uint32_t line)
{
    const struct line_row *best = NULL;
    uint64_t best_distance = UINT64_MAX;
    bool is_in_doubt = false;
    for (const struct range *range = range_index_find(&table->by_address, address); range;
         range = folded_with(table, range)) {
        const struct line_sequence *sequence = &table->sequences.items[range->value];
        const char *entry_path = line_table_path(table, sequence->entry_file);
        bool follows =
            path && entry_path && strcmp(path, entry_path) == 0 && sequence->entry_line >= line;
        uint64_t distance = follows ? sequence->entry_line - line : UINT32_MAX;
        const struct line_row *row = row_in(table, range, address);
        if (!row || distance > best_distance)
            continue;
        is_in_doubt = best && distance == best_distance &&
                      (is_in_doubt || row->file != best->file || row->line != best->line);
        best = row;
        best_distance = distance;
    }
    return is_in_doubt ? NULL : best;
}

static char *join(const char *directory, const char *name)
{
    return *name == '/' || !*directory ? string_copy(name)
                                       : string_format("%s/%s", directory, name);
}

const char *line_table_path(struct line_table *table, uint64_t number)
{
    struct line_file *file = number < table->files.count ? &table->files.items[number] : NULL;
    if (!file || !*file->name || file->directory >= table->directories.count)
        return NULL;
    if (!file->path) {
        /* Directory 0 is the compiler's working directory, which the others are relative to. */
        const struct line_file *all = table->directories.items;
        OWNED_MEMORY char *directory =
            join(file->directory ? all[0].name : "", all[file->directory].name);
        file->path = join(directory, file->name);
    }
    return file->path;
}

void line_table_deinit(struct line_table *table)
{
    vector_each (file, &table->files)
        free(file->path);
    vector_free(&table->files);
    vector_free(&table->directories);
    vector_free(&table->rows);
    vector_free(&table->discriminators);
    vector_free(&table->sequences);
    range_index_deinit(&table->by_address);
}
