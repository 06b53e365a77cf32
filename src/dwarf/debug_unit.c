#include "dwarf/debug_unit.h"

#include <dwarf.h>

enum { MAX_ATTRIBUTES = 256, MAX_ORIGINS = 16, VARIABLE_SIZE = -1 };
/* A table is read once for each format. Only in a damaged file do tables overlap. */
enum { MAX_ABBREVIATION_READINGS = 8 };

struct attribute {
    int64_t constant; /* of DW_FORM_implicit_const */
    uint32_t form, field;
};

struct abbreviation {
    uint32_t tag, count;
    int32_t size; /* of all its attributes */
    bool has_children;
    struct attribute attributes[];
};

/* A table is parsed only as far as the codes that have been asked for. */
struct abbreviations {
    struct cursor unread;
    struct map by_code;
};

struct span debug_file_section(struct debug_file *file, enum debug_section section)
{
    static const char *const names[] = {"info",   "abbrev", "str",  "str_offsets", "rnglists",
                                        "ranges", "addr",   "line", "line_str",    "aranges"};
    if (UNLIKELY(!file->has_section[section])) {
        OWNED_MEMORY char *name =
            string_format(".debug_%s%s", names[section], file->is_split ? ".dwo" : "");
        file->sections[section] = image_cached_section(file->image, name).bytes;
        file->has_section[section] = true;
    }
    return file->sections[section];
}

bool debug_file_is_intact(const struct debug_file *file)
{
    return image_is_intact(file->image) && image_cached_sections_are_intact(file->image) &&
           (!file->supplement || debug_file_is_intact(file->supplement));
}

void debug_file_deinit(struct debug_file *file)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&file->abbreviations, &position));)
        map_deinit(&((struct abbreviations *)map_entry_pointer(entry))->by_code);
    map_deinit(&file->abbreviations);
    vector_free(&file->slots);
    arena_deinit(&file->arena);
}

struct cursor debug_take_sized(struct cursor *cursor, uint8_t *offset_size)
{
    uint64_t size = cursor_u32(cursor);
    *offset_size = size == UINT32_MAX ? 8 : 4;
    return cursor_over(cursor_take(cursor, size == UINT32_MAX ? cursor_u64(cursor) : size));
}

static int form_size(struct debug_format format, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return format.address_size;
    case DW_FORM_ref_addr:
        return format.version == 2 ? format.address_size : format.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return format.offset_size;
    default:
        return VARIABLE_SIZE;
    }
}

static uint64_t read_variable_form(struct cursor *cursor, uint64_t form)
{
    switch (form) {
    case DW_FORM_string:
        return (uintptr_t)cursor_string(cursor);
    case DW_FORM_sdata:
        return cursor_sleb(cursor);
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_uleb(cursor);
    case DW_FORM_block1:
        return cursor_take(cursor, cursor_u8(cursor)).size;
    case DW_FORM_block2:
        return cursor_take(cursor, cursor_u16(cursor)).size;
    case DW_FORM_block4:
        return cursor_take(cursor, cursor_u32(cursor)).size;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return cursor_take(cursor, cursor_uleb(cursor)).size;
    default:
        cursor_fail(cursor);
        return 0;
    }
}

struct debug_value debug_read_value(struct cursor *cursor, struct debug_format format,
                                    uint64_t form)
{
    if (form == DW_FORM_indirect)
        form = cursor_uleb(cursor);
    int size = form_size(format, form);
    uint64_t number = size == VARIABLE_SIZE ? read_variable_form(cursor, form)
                      : size == 4           ? cursor_u32(cursor)
                      : size == 1           ? cursor_u8(cursor)
                      : size <= 8           ? cursor_uint(cursor, size)
                                            : cursor_take(cursor, size).size;
    return (struct debug_value){.number = number, .form = cursor->failed ? 0 : form};
}

enum { AT_GNU_DISCRIMINATOR = 0x2136 }; /* not in elfutils 0.188 */

static enum debug_field field_of(uint64_t attribute)
{
    static const uint16_t fields[][2] = {
        {DW_AT_name, FIELD_NAME},
        {DW_AT_linkage_name, FIELD_LINKAGE_NAME},
        {DW_AT_MIPS_linkage_name, FIELD_LINKAGE_NAME},
        {DW_AT_abstract_origin, FIELD_ORIGIN},
        {DW_AT_specification, FIELD_SPECIFICATION},
        {DW_AT_external, FIELD_EXTERNAL},
        {DW_AT_decl_file, FIELD_DECL_FILE},
        {DW_AT_decl_line, FIELD_DECL_LINE},
        {DW_AT_language, FIELD_LANGUAGE},
        {DW_AT_low_pc, FIELD_LOW_PC},
        {DW_AT_high_pc, FIELD_HIGH_PC},
        {DW_AT_ranges, FIELD_RANGES},
        {DW_AT_call_file, FIELD_CALL_FILE},
        {DW_AT_call_line, FIELD_CALL_LINE},
        {AT_GNU_DISCRIMINATOR, FIELD_DISCRIMINATOR},
        {DW_AT_stmt_list, FIELD_LINE_TABLE},
        {DW_AT_comp_dir, FIELD_DIRECTORY},
        {DW_AT_dwo_name, FIELD_DWO_NAME},
        {DW_AT_GNU_dwo_name, FIELD_DWO_NAME},
        {DW_AT_GNU_dwo_id, FIELD_DWO_ID},
        {DW_AT_str_offsets_base, FIELD_STRINGS_BASE},
        {DW_AT_addr_base, FIELD_ADDRESSES_BASE},
        {DW_AT_GNU_addr_base, FIELD_ADDRESSES_BASE},
        {DW_AT_rnglists_base, FIELD_RNGLISTS_BASE},
        {DW_AT_GNU_ranges_base, FIELD_RANGES_BASE},
    };
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        if (fields[i][0] == attribute)
            return fields[i][1];
    return FIELD_COUNT;
}

static const struct abbreviation *read_abbreviation(const struct debug_unit *unit,
                                                    struct cursor *cursor)
{
    struct abbreviation head = {.tag = cursor_uleb(cursor)};
    head.has_children = cursor_u8(cursor);
    struct attribute attributes[MAX_ATTRIBUTES];
    for (;; head.count++) {
        uint64_t name = cursor_uleb(cursor), form = cursor_uleb(cursor);
        if (!name)
            break;
        if (head.count == MAX_ATTRIBUTES)
            return NULL;
        attributes[head.count] =
            (struct attribute){.constant = form == DW_FORM_implicit_const ? cursor_sleb(cursor) : 0,
                               .form = form,
                               .field = field_of(name)};
        int size = form_size(unit->format, form);
        head.size = size < 0 || head.size < 0 ? VARIABLE_SIZE : head.size + size;
    }
    size_t size = head.count * sizeof *attributes;
    struct abbreviation *abbreviation = arena_alloc(&unit->file->arena, sizeof head + size);
    *abbreviation = head;
    memcpy(abbreviation->attributes, attributes, size);
    return head.tag && !cursor->failed ? abbreviation : NULL;
}

static const struct abbreviation *find_abbreviation(const struct debug_unit *unit, uint64_t wanted)
{
    struct abbreviations *table = unit->abbreviations;
    const struct abbreviation *found = map_get_pointer(&table->by_code, wanted);
    while (!found && table->unread.left) {
        struct debug_file *file = unit->file;
        size_t left = table->unread.left;
        if (file->abbreviation_bytes_read / MAX_ABBREVIATION_READINGS >
            debug_file_section(file, DEBUG_ABBREV).size)
            break;
        uint64_t code = cursor_uleb(&table->unread);
        const struct abbreviation *next = code ? read_abbreviation(unit, &table->unread) : NULL;
        file->abbreviation_bytes_read += left - table->unread.left;
        if (next)
            map_set_pointer(&table->by_code, code, next);
        else
            cursor_fail(&table->unread);
        found = code == wanted ? next : NULL;
    }
    return found;
}

bool debug_read_entry(const struct debug_unit *unit, struct cursor *cursor, bool wants_all,
                      struct debug_entry *out)
{
    uint64_t code = cursor_uleb(cursor);
    const struct abbreviation *abbreviation = code ? find_abbreviation(unit, code) : NULL;
    out->tag = abbreviation ? abbreviation->tag : 0;
    if (!abbreviation)
        return !code && !cursor->failed;
    out->has_children = abbreviation->has_children;
    bool is_kept =
        wants_all || out->tag == DW_TAG_subprogram || out->tag == DW_TAG_inlined_subroutine;
    if (!is_kept && abbreviation->size != VARIABLE_SIZE) {
        cursor_take(cursor, abbreviation->size);
        return !cursor->failed;
    }
    if (is_kept)
        memset(out->fields, 0, sizeof out->fields);
    for (uint32_t i = 0; i < abbreviation->count; i++) {
        const struct attribute *attribute = &abbreviation->attributes[i];
        struct debug_value value = debug_read_value(cursor, unit->format, attribute->form);
        value.number += attribute->constant;
        if (is_kept && attribute->field != FIELD_COUNT)
            out->fields[attribute->field] = value;
    }
    return !cursor->failed;
}

/* Units share tables, but the sizes in one depend on the format. */
static struct abbreviations *abbreviations_at(struct debug_file *file, struct debug_format format,
                                              uint64_t offset)
{
    uint64_t key =
        offset << 8 | format.address_size << 4 | format.offset_size | (format.version == 2);
    struct abbreviations *table = map_get_pointer(&file->abbreviations, key);
    if (!table) {
        struct abbreviations fresh = {
            .unread = cursor_over(span_from(debug_file_section(file, DEBUG_ABBREV), offset))};
        table = arena_copy(&file->arena, &fresh, sizeof fresh);
        map_set_pointer(&file->abbreviations, key, table);
    }
    return table;
}

static struct debug_unit *read_unit(struct debug_file *file, uint64_t offset)
{
    struct debug_unit unit = {.file = file,
                              .offset = offset,
                              .bytes = span_from(debug_file_section(file, DEBUG_INFO), offset)};
    struct debug_format *format = &unit.format;
    struct cursor section = cursor_over(unit.bytes);
    struct cursor cursor = debug_take_sized(&section, &format->offset_size);
    unit.bytes.size -= section.left;
    uint16_t version = cursor_u16(&cursor);
    uint8_t type = version == 5 ? cursor_u8(&cursor) : DW_UT_compile;
    if (version == 5)
        format->address_size = cursor_u8(&cursor);
    uint64_t abbreviations = cursor_uint(&cursor, format->offset_size);
    if (version < 5)
        format->address_size = cursor_u8(&cursor);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit.dwo_id = cursor_u64(&cursor);
    if (version < 2 || version > 5 || type == DW_UT_type || type == DW_UT_split_type ||
        (format->address_size != 4 && format->address_size != 8))
        return NULL;
    format->version = version;
    unit.abbreviations = abbreviations_at(file, *format, abbreviations);
    if (!debug_read_entry(&unit, &cursor, true, &unit.root))
        return NULL;
    unit.children = (struct span){cursor.at, cursor.left};
    unit.dwo_id |= unit.root.fields[FIELD_DWO_ID].number;
    /* A split unit's offsets follow the headers of its sections. */
    if (file->is_split && version == 5) {
        unit.root.fields[FIELD_STRINGS_BASE].number = format->offset_size == 8 ? 16 : 8;
        unit.root.fields[FIELD_RNGLISTS_BASE].number = format->offset_size == 8 ? 20 : 12;
    }
    struct debug_unit *kept = arena_copy(&file->arena, &unit, sizeof unit);
    kept->skeleton = kept;
    return kept;
}

uint64_t debug_file_next_unit(struct debug_file *file, uint64_t offset)
{
    struct span section = debug_file_section(file, DEBUG_INFO);
    struct cursor cursor = cursor_over(span_from(section, offset));
    debug_take_sized(&cursor, &(uint8_t){0});
    return section.size - cursor.left;
}

struct debug_unit *debug_file_unit(struct debug_file *file, uint64_t offset)
{
    if (offset >= debug_file_section(file, DEBUG_INFO).size)
        return NULL;
    while (file->scanned_size <= offset) {
        vector_push(&file->slots, (struct debug_unit_slot){.offset = file->scanned_size});
        file->scanned_size = debug_file_next_unit(file, file->scanned_size);
    }
    struct debug_unit_slot *slot =
        &file->slots.items[vector_rank(&file->slots, offset, offset) - 1];
    if (!slot->unit)
        slot->unit = read_unit(file, slot->offset);
    return slot->unit;
}

static const char *indexed_string(const struct debug_unit *unit, uint64_t index)
{
    uint8_t size = unit->format.offset_size;
    struct cursor entry =
        cursor_over(span_from(debug_file_section(unit->file, DEBUG_STR_OFFSETS),
                              unit->root.fields[FIELD_STRINGS_BASE].number + index * size));
    uint64_t offset = cursor_uint(&entry, size);
    return entry.failed ? "" : span_string(debug_file_section(unit->file, DEBUG_STR), offset);
}

const char *debug_unit_string(const struct debug_unit *unit, struct debug_value value)
{
    struct debug_file *file = unit->file;
    switch (value.form) {
    case DW_FORM_string:
        return (const char *)(uintptr_t)value.number;
    case DW_FORM_strp:
        return span_string(debug_file_section(file, DEBUG_STR), value.number);
    case DW_FORM_line_strp:
        return span_string(debug_file_section(file, DEBUG_LINE_STR), value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return file->supplement
                   ? span_string(debug_file_section(file->supplement, DEBUG_STR), value.number)
                   : "";
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return indexed_string(unit, value.number);
    default:
        return "";
    }
}

static bool is_local_reference(struct debug_value reference)
{
    return reference.form >= DW_FORM_ref1 && reference.form <= DW_FORM_ref_udata;
}

uint64_t debug_entry_local_origin(const struct debug_entry *entry)
{
    return is_local_reference(entry->fields[FIELD_ORIGIN]) ? entry->fields[FIELD_ORIGIN].number : 0;
}

/* Returns the unit that @p reference points into, or NULL, and sets the @p offset in it. */
static const struct debug_unit *follow(const struct debug_unit *unit, struct debug_value reference,
                                       uint64_t *offset)
{
    *offset = reference.number;
    if (is_local_reference(reference))
        return unit;
    bool is_supplementary = reference.form == DW_FORM_GNU_ref_alt ||
                            reference.form == DW_FORM_ref_sup4 ||
                            reference.form == DW_FORM_ref_sup8;
    struct debug_file *file = is_supplementary                     ? unit->file->supplement
                              : reference.form == DW_FORM_ref_addr ? unit->file
                                                                   : NULL;
    unit = file ? debug_file_unit(file, *offset) : NULL;
    *offset -= unit ? unit->offset : 0;
    return unit;
}

static void take_declaration(struct debug_function *function, const struct debug_unit *unit,
                             const struct debug_value *fields)
{
    if (!function->unit && fields[FIELD_DECL_FILE].form) {
        function->unit = unit;
        function->file = fields[FIELD_DECL_FILE].number;
    }
    function->line = function->line ?: fields[FIELD_DECL_LINE].number;
    function->is_external |=
        fields[FIELD_EXTERNAL].form == DW_FORM_flag_present || fields[FIELD_EXTERNAL].number;
    function->is_member |= fields[FIELD_SPECIFICATION].form != 0;
}

void debug_unit_take_declaration(const struct debug_unit *unit, uint64_t offset,
                                 struct debug_function *function)
{
    struct cursor cursor = cursor_over(span_from(unit->bytes, offset));
    struct debug_entry entry;
    if (debug_read_entry(unit, &cursor, true, &entry) && entry.tag)
        take_declaration(function, unit, entry.fields);
}

struct debug_function debug_unit_function(const struct debug_unit *unit, uint64_t offset)
{
    struct debug_function function = {.name = "", .bare_name = ""};
    bool has_linkage_name = false;
    for (int step = 0; unit && step < MAX_ORIGINS && !(has_linkage_name && function.unit); step++) {
        struct cursor cursor = cursor_over(span_from(unit->bytes, offset));
        struct debug_entry entry;
        if (!debug_read_entry(unit, &cursor, true, &entry) || !entry.tag)
            break;
        const char *linkage_name = debug_unit_string(unit, entry.fields[FIELD_LINKAGE_NAME]);
        if (!*function.bare_name)
            function.bare_name = debug_unit_string(unit, entry.fields[FIELD_NAME]);
        if (!has_linkage_name)
            function.name = *linkage_name ? linkage_name : function.bare_name;
        has_linkage_name |= *linkage_name != 0;
        take_declaration(&function, unit, entry.fields);
        function.origin = step ? function.origin : debug_entry_local_origin(&entry);
        function.declaration = offset;
        function.declaring_unit = unit;
        bool has_origin = entry.fields[FIELD_ORIGIN].form;
        unit = follow(unit, entry.fields[has_origin ? FIELD_ORIGIN : FIELD_SPECIFICATION], &offset);
    }
    return function;
}
