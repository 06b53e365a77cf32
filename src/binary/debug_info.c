#include "binary/debug_info.h"

#include "base/text.h"
#include "binary/debug_search.h"
#include "binary/debug_split.h"
#include "dwarf/debug_lines.h"
#include "dwarf/debug_ranges.h"
#include "elf/symbol_name.h"

#include <dwarf.h>

enum { MAX_INLINE_DEPTH = 1024 };

/* A function that has code, or a call inlined into one. Scope 0 is none. */
struct inline_scope {
    uint64_t offset; /* of its entry in the unit */
    const struct source_function *function;
    uint32_t caller, call_file, call_line;
};

struct unit_index {
    const struct debug_unit *unit; /* the split one where it was found; NULL if damaged */
    VECTOR(struct inline_scope) scopes;
    struct range_index by_address;
    struct map outlined; /* from an abstract entry to the address of a copy that is not inlined */
    struct map classes;  /* from the entry of a method that gives no file to that of its class */
    struct line_table lines;
    bool has_lines, lacks_split_unit;
};

struct covering_unit {
    uint64_t offset;
    struct unit_index *index;
};

struct debug_info {
    struct binary *binary;
    struct debug_file file, supplement;
    struct split_units split;
    VECTOR(struct covering_unit) units;
    /* Those in .debug_aranges, and the rest: clang lists none of its units there. */
    struct range_index listed, unlisted;
    bool has_unlisted;
    struct map file_tables; /* from a unit to its line table, of which only the files are read */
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
    if (!image || !image_has_section(image, ".debug_info"))
        return NULL;
    struct debug_info *info = NEW(struct debug_info);
    info->binary = binary;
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
            map_deinit(&unit->index->classes);
            line_table_deinit(&unit->index->lines);
        }
        free(unit->index);
    }
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&info->file_tables, &position));)
        line_table_deinit(map_entry_pointer(entry));
    map_deinit(&info->file_tables);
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
    if (!is_call && debug_entry_local_origin(entry))
        map_set(&index->outlined, debug_entry_local_origin(entry),
                index->by_address.sorted.items[before].start);
    vector_push(&index->scopes,
                (struct inline_scope){.offset = offset,
                                      .function = NULL,
                                      .caller = is_call ? around : 0,
                                      .call_file = entry->fields[FIELD_CALL_FILE].number,
                                      .call_line = entry->fields[FIELD_CALL_LINE].number});
    return index->scopes.count - 1;
}

/* An entry whose children are being read. */
struct parent {
    uint64_t class_offset; /* 0 if it is no class */
    uint32_t scope;
};

static void index_scopes(struct unit_index *index)
{
    const struct debug_unit *unit = index->unit;
    OWNED_VECTOR VECTOR(struct parent) open = {0};
    vector_push(&index->scopes, (struct inline_scope){0});
    if (unit->root.has_children)
        vector_push(&open, (struct parent){0});
    struct debug_entry entry;
    for (struct cursor cursor = cursor_over(unit->children); open.count;) {
        uint64_t offset = unit->bytes.size - cursor.left;
        if (!debug_read_entry(unit, &cursor, false, &entry))
            break;
        struct parent parent = open.items[open.count - 1];
        uint32_t scope = add_scope(index, &entry, offset, parent.scope);
        if (parent.class_offset && entry.tag == DW_TAG_subprogram &&
            !entry.fields[FIELD_DECL_FILE].form)
            map_set(&index->classes, offset, parent.class_offset);
        if (!entry.tag)
            open.count--;
        else if (entry.has_children)
            vector_push(&open, (struct parent){.class_offset =
                                                   entry.tag == DW_TAG_structure_type ? offset : 0,
                                               .scope = scope});
    }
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
    if (index->unit)
        index_scopes(index);
    return index;
}

static struct unit_index *unit_at(struct debug_info *info, uint64_t address)
{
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

static uint64_t language_of(const struct debug_unit *unit)
{
    return unit ? unit->root.fields[FIELD_LANGUAGE].number : 0;
}

/* These are newer than some versions of dwarf.h. */
enum { LANGUAGE_CXX_17 = 0x2a, LANGUAGE_CXX_20, LANGUAGE_C_17 };

static bool is_c(uint64_t language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C_17 || language == DW_LANG_ObjC;
}

static bool is_cxx(uint64_t language)
{
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == LANGUAGE_CXX_17 || language == LANGUAGE_CXX_20;
}

/*
 * GCC gives no linkage name to an internal function of C++, whose inlined copies would then not
 * have the name of its outlined one.
 */
static const char *outlined_name(struct debug_info *info, const struct unit_index *index,
                                 const struct debug_function *function)
{
    uint64_t address = map_get(&index->outlined, function->origin);
    const struct symbol *symbol = address ? binary_find_symbol(info->binary, address) : NULL;
    if (!symbol || !symbol_is_mangled(symbol->name))
        return function->name;
    /* A linker that folds equal functions leaves another's symbol there. */
    const char *own = function->name + (*function->name == '~');
    if (!text_starts_with(own, "operator") &&
        !memmem(symbol->name, strlen(symbol->name), own, strcspn(own, "<")))
        return function->name;
    return arena_string(&info->arena, symbol->name, symbol_stem_length(symbol->name));
}

static const struct source_function *describe(struct debug_info *info,
                                              const struct unit_index *index, uint64_t offset)
{
    struct debug_function found = debug_unit_function(index->unit, offset);
    /* GCC says where a lambda is only in its class. */
    uint64_t class_offset = found.unit ? 0 : map_get(&index->classes, found.declaration);
    if (class_offset)
        debug_unit_take_declaration(index->unit, class_offset, &found);
    uint64_t language = language_of(found.unit) ?: language_of(index->unit);
    bool is_in_cxx = is_cxx(language);
    bool is_internal =
        (is_in_cxx || is_c(language)) && (!found.is_external || (is_in_cxx && found.is_member));
    bool lacks_linkage_name = is_in_cxx && !symbol_is_mangled(found.name);
    struct source_function function = {
        .name = lacks_linkage_name ? outlined_name(info, index, &found) : found.name,
        .unit = found.unit,
        .file = found.file,
        .line = found.line,
        .is_internal = is_internal,
        /* Clang numbers its OpenMP regions, differently in each build. */
        .is_overloaded = is_in_cxx || *found.name == '.',
    };
    return arena_copy(&info->arena, &function, sizeof function);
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
    const struct unit_index *index = unit_at(info, address);
    return index && index->lacks_split_unit;
}

static void need_lines(struct unit_index *index)
{
    if (!index->has_lines)
        line_table_init(&index->lines, index->unit->skeleton);
    index->has_lines = true;
}

struct source_evidence debug_info_evidence(struct debug_info *info, uint64_t address,
                                           const char *path)
{
    struct source_evidence evidence = {0};
    struct unit_index *index = unit_at(info, address);
    if (!index)
        return evidence;
    need_lines(index);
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

void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frame_list *out)
{
    out->count = 0;
    struct unit_index *index = unit_at(info, address);
    if (!index)
        return;
    if (with_lines)
        need_lines(index);
    const struct line_row *row = with_lines ? line_table_find(&index->lines, address) : NULL;
    struct source_frame frame = {.function = NULL,
                                 .file = row ? line_table_path(&index->lines, row->file) : NULL,
                                 .line = row ? row->line : 0};
    const struct range *range = range_index_find(&index->by_address, address);
    if (!range)
        vector_push(out, frame);
    for (uint32_t id = range ? range->value : 0; id;) {
        struct inline_scope *scope = &index->scopes.items[id];
        if (!scope->function)
            scope->function = describe(info, index, scope->offset);
        frame.function = scope->function;
        id = scope->caller;
        if (out->count < MAX_INLINE_DEPTH || !id)
            vector_push(out, frame);
        if (with_lines) {
            frame.file = line_table_path(&index->lines, scope->call_file);
            frame.line = scope->call_line;
        }
    }
    if (!debug_file_is_intact(&info->file) || !debug_file_is_intact(index->unit->file))
        out->count = 0;
}
