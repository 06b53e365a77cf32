#include "binary/debug_info.h"

#include "binary/debug_search.h"
#include "binary/debug_split.h"
#include "binary/go_sources.h"
#include "binary/symbol_match.h"
#include "dwarf/debug_lines.h"
#include "dwarf/debug_names.h"
#include "dwarf/debug_ranges.h"
#include "elf/symbol_name.h"

#include <dwarf.h>

enum { MAX_INLINE_DEPTH = 1024 };

/* A function that has code, or a call inlined into one. Scope 0 is none. */
struct inline_scope {
    uint64_t offset; /* of its entry in the unit */
    const struct source_function *function;
    uint32_t caller, call_file, call_line;
    uint32_t origin; /* the offset of a call's abstract entry in the same unit, or 0 */
};

struct unit_index {
    const struct debug_unit *unit; /* the split one where it was found; NULL if damaged */
    VECTOR(struct inline_scope) scopes;
    struct range_index by_address;
    struct map outlined; /* from an abstract entry to the address of a copy that is not inlined */
    struct map inlined;  /* from an abstract entry to the function that its calls share */
    struct line_table lines;
    bool has_lines, lacks_split_unit;
};

struct covering_unit {
    uint64_t offset;
    struct unit_index *index;
};

struct debug_info {
    struct binary *binary;
    struct go_sources go;
    struct debug_file file, supplement; /* without an image where there is only Go's table */
    struct split_units split;
    VECTOR(struct covering_unit) units;
    /* Those in .debug_aranges, and the rest: clang lists none of its units there. */
    struct range_index listed, unlisted;
    bool has_unlisted, wants_discriminators;
    struct map file_tables; /* from a unit to its line table, of which only the files are read */
    struct debug_names names;
    struct arena arena;
};

static void read_aranges(struct debug_info *info)
{
    struct cursor section = cursor_over(debug_file_section(&info->file, DEBUG_ARANGES));
    while (section.left) {
        uint8_t offset_size;
        struct cursor set = debug_take_sized(&section, &offset_size);
        uint16_t version = cursor_u16(&set);
        uint64_t offset = cursor_uint(&set, offset_size);
        size_t size = cursor_u8(&set);
        if (version != 2 || cursor_u8(&set) || (size != 4 && size != 8))
            continue;
        size_t header_size = offset_size == 8 ? 24 : 12;
        cursor_take(&set, -header_size % (2 * size));
        while (set.left) {
            uint64_t start = cursor_uint(&set, size);
            range_index_add(&info->listed, start, start + cursor_uint(&set, size),
                            info->units.count);
        }
        vector_push(&info->units, (struct covering_unit){.offset = offset});
    }
    /* Several units describe a template's instance, and the linker kept the code of the first. */
    range_index_reverse(&info->listed);
    range_index_finish(&info->listed);
}

static void read_unlisted_units(struct debug_info *info)
{
    SCOPED(map) struct map is_listed = {0};
    vector_each (unit, &info->units)
        map_set(&is_listed, unit->offset, true);
    for (uint64_t offset = 0; offset < debug_file_section(&info->file, DEBUG_INFO).size;
         offset = debug_file_next_unit(&info->file, offset)) {
        const struct debug_unit *unit =
            map_get(&is_listed, offset) ? NULL : debug_file_unit(&info->file, offset);
        if (unit) {
            debug_ranges_add(unit, &unit->root, info->units.count, &info->unlisted);
            vector_push(&info->units, (struct covering_unit){.offset = offset});
        }
    }
    range_index_reverse(&info->unlisted);
    range_index_finish(&info->unlisted);
    info->has_unlisted = true;
}

struct debug_info *debug_info_create(struct binary *binary)
{
    struct image *image = binary_image(binary);
    if (!image || !image_has_section(image, ".debug_info"))
        image = binary_debug_image(binary);
    bool has_dwarf = image && image_has_section(image, ".debug_info");
    if (!has_dwarf && !binary_go_table(binary)->function_count)
        return NULL;
    struct debug_info *info = NEW(struct debug_info);
    info->binary = binary;
    info->go.table = binary_go_table(binary);
    if (!has_dwarf)
        return info;
    info->file.image = image;
    info->supplement.image = debug_search_supplement(&binary->search, image);
    info->file.supplement = info->supplement.image ? &info->supplement : NULL;
    read_aranges(info);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    vector_each (unit, &info->units) {
        if (unit->index) {
            vector_free(&unit->index->scopes);
            range_index_deinit(&unit->index->by_address);
            map_deinit(&unit->index->outlined);
            map_deinit(&unit->index->inlined);
            line_table_deinit(&unit->index->lines);
        }
        free(unit->index);
    }
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&info->file_tables, &position));)
        line_table_deinit(map_entry_pointer(entry));
    map_deinit(&info->file_tables);
    go_sources_deinit(&info->go);
    debug_names_deinit(&info->names);
    arena_deinit(&info->arena);
    vector_free(&info->units);
    range_index_deinit(&info->listed);
    range_index_deinit(&info->unlisted);
    split_units_deinit(&info->split);
    debug_file_deinit(&info->file);
    debug_file_deinit(&info->supplement);
    image_destroy(info->supplement.image);
    free(info);
}

/* Returns the scope of the entry's children. */
static uint32_t add_scope(struct unit_index *index, const struct debug_entry *entry,
                          uint64_t offset, uint32_t around)
{
    bool is_call = entry->tag == DW_TAG_inlined_subroutine;
    if (!is_call && entry->tag != DW_TAG_subprogram)
        return around;
    /* The calls in a function that the linker discarded can point into other code. */
    if (is_call && !around)
        return 0;
    size_t before = index->by_address.sorted.count;
    debug_ranges_add(index->unit, entry, index->scopes.count, &index->by_address);
    if (!is_call && index->by_address.sorted.count == before)
        return 0;
    uint64_t origin = debug_entry_local_origin(entry);
    if (!is_call && origin)
        map_set(&index->outlined, origin, index->by_address.sorted.items[before].start);
    vector_push(&index->scopes,
                (struct inline_scope){.offset = offset,
                                      .origin = is_call && origin <= UINT32_MAX ? origin : 0,
                                      .caller = is_call ? around : 0,
                                      .call_file = entry->fields[FIELD_CALL_FILE].number,
                                      .call_line = entry->fields[FIELD_CALL_LINE].number});
    return index->scopes.count - 1;
}

/* @p nesting is filled on the way, unless it is NULL. */
static void index_scopes(struct unit_index *index, struct debug_nesting *nesting)
{
    const struct debug_unit *unit = index->unit;
    OWNED_VECTOR VECTOR(uint32_t) open = {
        0}; /* the scopes of the entries whose children are read */
    vector_push(&index->scopes, (struct inline_scope){0});
    if (unit->root.has_children)
        vector_push(&open, 0);
    struct debug_entry entry;
    for (struct cursor cursor = cursor_over(unit->children); open.count;) {
        uint64_t offset = unit->bytes.size - cursor.left;
        if (!debug_read_entry(unit, &cursor, false, &entry))
            break;
        uint32_t scope = add_scope(index, &entry, offset, open.items[open.count - 1]);
        if (nesting && (!entry.tag || entry.has_children || entry.tag == DW_TAG_subprogram))
            debug_nesting_add(nesting, &entry, offset);
        if (!entry.tag)
            open.count--;
        else if (entry.has_children)
            vector_push(&open, scope);
    }
    range_index_finish(&index->by_address);
}

static struct declared_names names_of(const struct source_function *function)
{
    return (struct declared_names){.name = function->name, .scoped = function->source_name};
}

/*
 * GCC gives no linkage name to an internal function of C++, whose inlined copies would then not
 * have the name of its outlined one.
 */
static void take_outlined_name(struct debug_info *info, uint64_t address,
                               struct source_function *function)
{
    const struct symbol *symbol =
        address ? symbol_match_at(names_of(function), info->binary, address) : NULL;
    if (!symbol)
        return;
    function->source_name = NULL;
    if (symbol_is_mangled(symbol->name))
        function->name = arena_string(&info->arena, symbol->name, symbol_stem_length(symbol->name));
}

static const struct source_function *describe(struct debug_info *info,
                                              const struct unit_index *index, uint64_t offset)
{
    struct debug_function found = debug_unit_function(index->unit, offset);
    /* GCC says where a lambda is only in its class. */
    const struct debug_parent *parent =
        found.unit ? NULL : debug_names_parent(&info->names, &found);
    if (parent && parent->tag == DW_TAG_structure_type)
        debug_unit_take_declaration(found.declaring_unit, parent->offset, &found);
    enum debug_language language = debug_language_of(found.unit, index->unit);
    bool is_cxx = language == LANGUAGE_CXX, is_fortran = language == LANGUAGE_FORTRAN;
    struct source_function function = {
        .name = found.name,
        .unit = found.unit,
        .file = found.file,
        .line = found.line,
        .is_internal = (is_cxx || is_fortran || language == LANGUAGE_C) &&
                       (!found.is_external || (is_cxx && found.is_member)),
        /* Clang numbers its OpenMP regions, differently in each build. */
        .is_overloaded = is_cxx || is_fortran || *found.name == '.',
        .is_fortran = is_fortran,
        .may_be_folded = language != LANGUAGE_ASSEMBLY && language != LANGUAGE_GO,
    };
    if (!symbol_is_mangled(found.name)) {
        function.source_name = debug_names_in_source(&info->names, &found, language);
        if (is_cxx)
            take_outlined_name(info, map_get(&index->outlined, found.origin), &function);
    }
    return arena_copy(&info->arena, &function, sizeof function);
}

static const struct source_function *function_of(struct debug_info *info, struct unit_index *index,
                                                 uint32_t id)
{
    struct inline_scope *scope = &index->scopes.items[id];
    if (scope->function || (scope->function = map_get_pointer(&index->inlined, scope->origin)))
        return scope->function;
    scope->function = describe(info, index, scope->offset);
    if (scope->origin)
        map_set_pointer(&index->inlined, scope->origin, scope->function);
    return scope->function;
}

/* Of two functions that start at @p address, the one to leave out. A linker may drop its symbol. */
static uint32_t choose_folded(struct debug_info *info, struct unit_index *index, uint64_t address,
                              uint32_t first, uint32_t second)
{
    const struct source_function *a = function_of(info, index, first),
                                 *b = function_of(info, index, second);
    const struct symbol *symbol =
        a->may_be_folded ? binary_find_symbol(info->binary, address) : NULL;
    return symbol &&
                   symbol_match(names_of(a), symbol->name) > symbol_match(names_of(b), symbol->name)
               ? second
               : first;
}

/* gold describes every function that it has folded, so their inlined calls would mingle. */
static void drop_folded(struct debug_info *info, struct unit_index *index)
{
    SCOPED(map) struct map is_dropped = {0};
    const struct range *kept = NULL;
    vector_each (range, &index->by_address.sorted) {
        if (index->scopes.items[range->value].caller || map_get(&is_dropped, range->value))
            continue;
        uint32_t dropped = 0;
        if (kept && kept->start == range->start && kept->end == range->end &&
            kept->value != range->value) {
            dropped = choose_folded(info, index, range->start, kept->value, range->value);
            map_set(&is_dropped, dropped, true);
        }
        kept = dropped == range->value ? kept : range;
    }
    if (!is_dropped.count)
        return;
    /* A call comes after the scope that makes it. */
    for (uint32_t id = 1; id < index->scopes.count; id++)
        if (map_get(&is_dropped, index->scopes.items[id].caller))
            map_set(&is_dropped, id, true);
    size_t count = 0;
    vector_each (range, &index->by_address.sorted)
        if (!map_get(&is_dropped, range->value))
            index->by_address.sorted.items[count++] = *range;
    index->by_address.sorted.count = count;
    range_index_finish(&index->by_address);
}

static struct unit_index *index_unit(struct debug_info *info, uint64_t offset)
{
    struct unit_index *index = NEW(struct unit_index);
    index->unit = debug_file_unit(&info->file, offset);
    if (index->unit && index->unit->root.fields[FIELD_DWO_NAME].form) {
        const struct debug_unit *split = split_units_find(&info->split, info->binary, index->unit);
        index->unit = split ? split : index->unit;
        index->lacks_split_unit = !split;
    }
    if (index->unit) {
        index_scopes(index, debug_names_begin_unit(&info->names, index->unit));
        drop_folded(info, index);
    }
    return index;
}

static struct unit_index *unit_at(struct debug_info *info, uint64_t address)
{
    if (!info->file.image)
        return NULL;
    const struct range *range = range_index_find(&info->listed, address);
    if (!range && !info->has_unlisted)
        read_unlisted_units(info);
    if (!range && !(range = range_index_find(&info->unlisted, address)))
        return NULL;
    struct covering_unit *unit = &info->units.items[range->value];
    if (!unit->index)
        unit->index = index_unit(info, unit->offset);
    return unit->index->unit ? unit->index : NULL;
}

const struct symbol *debug_info_own_symbol(struct debug_info *info,
                                           const struct source_function *function, uint64_t address,
                                           const char *symbol)
{
    if (!function->may_be_folded || strcmp(function->name, symbol) == 0)
        return NULL;
    /* Only a name without its mangling is slow to match, and few addresses have two symbols. */
    if (!symbol_is_mangled(function->name) && symbol_is_mangled(symbol) &&
        !binary_find_alias(info->binary, address, 1))
        return NULL;
    int match = symbol_match(names_of(function), symbol);
    if (match == SYMBOL_MATCH_EXACT || !binary_find_alias(info->binary, address, 1) ||
        symbol_is_version_at(symbol, info->binary, address))
        return NULL;
    const struct symbol *best = symbol_match_at(names_of(function), info->binary, address);
    return best && symbol_match(names_of(function), best->name) > match ? best : NULL;
}

const char *debug_info_declaring_file(struct debug_info *info,
                                      const struct source_function *function)
{
    if (!function->unit)
        return NULL;
    const struct debug_unit *unit = function->unit->skeleton;
    struct line_table *table = map_get_pointer(&info->file_tables, (uintptr_t)unit);
    if (!table) {
        table = arena_alloc(&info->arena, sizeof *table);
        line_table_init_files(table, unit);
        map_set_pointer(&info->file_tables, (uintptr_t)unit, table);
    }
    return line_table_path(table, function->file);
}

bool debug_info_lacks_unit(struct debug_info *info, uint64_t address)
{
    struct go_function function;
    if (go_table_find(info->go.table, address, &function))
        return false;
    const struct unit_index *index = unit_at(info, address);
    return index ? index->lacks_split_unit : !info->file.image;
}

static void need_lines(const struct debug_info *info, struct unit_index *index)
{
    if (!index->has_lines)
        line_table_init(&index->lines, index->unit->skeleton, info->wants_discriminators);
    index->has_lines = true;
}

struct source_evidence debug_info_evidence(struct debug_info *info, uint64_t address,
                                           const char *path)
{
    struct source_evidence evidence = {0};
    struct unit_index *index = unit_at(info, address);
    if (!index)
        return evidence;
    need_lines(info, index);
    struct line_table *table = &index->lines;
    /* A table may list a file more than once. */
    OWNED_MEMORY bool *is_wanted = memory_new(table->files.count + 1, sizeof *is_wanted);
    for (size_t file = 0; file < table->files.count; file++) {
        is_wanted[file] = strcmp(line_table_path(table, file) ?: "", path) == 0;
        if (is_wanted[file] && table->files.items[file].md5)
            evidence.md5 = table->files.items[file].md5;
    }
    vector_each (row, &table->rows)
        if (row->line && row->file < table->files.count && is_wanted[row->file])
            vector_push(&evidence.positions,
                        (struct source_position){.line = row->line, .column = row->column});
    return evidence;
}

/* @p id is the innermost scope at @p address, or 0. */
static const struct line_row *find_row(struct debug_info *info, struct unit_index *index,
                                       uint64_t address, uint32_t id)
{
    need_lines(info, index);
    bool is_folded;
    const struct line_row *row = line_table_find(&index->lines, address, &is_folded);
    if (!is_folded || !id)
        return row;
    while (index->scopes.items[id].caller)
        id = index->scopes.items[id].caller;
    const struct source_function *function = function_of(info, index, id);
    return line_table_find_folded(&index->lines, address, debug_info_declaring_file(info, function),
                                  function->line);
}

void debug_info_want_discriminators(struct debug_info *info)
{
    info->wants_discriminators = true;
}

static uint32_t call_discriminator(const struct unit_index *index, const struct inline_scope *call)
{
    struct cursor cursor = cursor_over(span_from(index->unit->bytes, call->offset));
    struct debug_entry entry;
    return debug_read_entry(index->unit, &cursor, false, &entry)
               ? entry.fields[FIELD_DISCRIMINATOR].number
               : 0;
}

void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frame_list *out)
{
    out->count = 0;
    if (go_sources_find(&info->go, address, with_lines, out))
        return;
    struct unit_index *index = unit_at(info, address);
    if (!index)
        return;
    const struct range *range = range_index_find(&index->by_address, address);
    const struct line_row *row =
        with_lines ? find_row(info, index, address, range ? range->value : 0) : NULL;
    struct source_frame frame = {.function = NULL,
                                 .file = row ? line_table_path(&index->lines, row->file) : NULL,
                                 .line = row ? row->line : 0};
    if (row && info->wants_discriminators)
        frame.discriminator = index->lines.discriminators.items[row - index->lines.rows.items];
    if (!range)
        vector_push(out, frame);
    for (uint32_t id = range ? range->value : 0; id;) {
        struct inline_scope *scope = &index->scopes.items[id];
        frame.function = function_of(info, index, id);
        id = scope->caller;
        if (out->count < MAX_INLINE_DEPTH || !id)
            vector_push(out, frame);
        if (with_lines) {
            frame.file = line_table_path(&index->lines, scope->call_file);
            frame.line = scope->call_line;
        }
        if (info->wants_discriminators)
            frame.discriminator = call_discriminator(index, scope);
    }
    if (!debug_file_is_intact(&info->file) || !debug_file_is_intact(index->unit->file))
        out->count = 0;
}
