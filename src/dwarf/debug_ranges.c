#include "dwarf/debug_ranges.h"

#include <dwarf.h>

/* Entries may share a list, so a damaged file could ask for the square of its size. */
enum { MAX_RANGES_PER_BYTE = 2 };

struct list {
    const struct debug_unit *unit;
    struct cursor cursor;
    uint64_t base, start, end;
};

static uint64_t indexed_address(const struct debug_unit *unit, uint64_t index)
{
    const struct debug_unit *skeleton = unit->skeleton;
    uint8_t size = unit->format.address_size;
    struct cursor entry =
        cursor_over(span_from(debug_file_section(skeleton->file, DEBUG_ADDR),
                              skeleton->root.fields[FIELD_ADDRESSES_BASE].number + index * size));
    return cursor_uint(&entry, size);
}

static bool is_address(struct debug_value value)
{
    return value.form == DW_FORM_addr || value.form == DW_FORM_addrx ||
           value.form == DW_FORM_GNU_addr_index ||
           (value.form >= DW_FORM_addrx1 && value.form <= DW_FORM_addrx4);
}

static uint64_t address_of(const struct debug_unit *unit, struct debug_value value)
{
    if (!is_address(value))
        return 0;
    return value.form == DW_FORM_addr ? value.number : indexed_address(unit, value.number);
}

static uint64_t read_address(struct list *list)
{
    return cursor_uint(&list->cursor, list->unit->format.address_size);
}

static uint64_t read_indexed_address(struct list *list)
{
    return indexed_address(list->unit, cursor_uleb(&list->cursor));
}

/* These two return false at the end of the list. An item that sets the base has an empty range. */
static bool step_before_version_5(struct list *list)
{
    uint64_t start = read_address(list), end = read_address(list);
    bool is_base = start == (list->unit->format.address_size == 8 ? UINT64_MAX : UINT32_MAX);
    list->base = is_base ? end : list->base;
    list->start = list->base + start;
    list->end = is_base ? list->start : list->base + end;
    return start || end;
}

static bool step(struct list *list)
{
    struct cursor *cursor = &list->cursor;
    uint8_t kind = cursor_u8(cursor);
    switch (kind) {
    case DW_RLE_base_addressx:
    case DW_RLE_base_address:
        list->base = kind == DW_RLE_base_address ? read_address(list) : read_indexed_address(list);
        list->start = list->end = 0;
        return true;
    case DW_RLE_offset_pair:
        list->start = list->base + cursor_uleb(cursor);
        list->end = list->base + cursor_uleb(cursor);
        return true;
    case DW_RLE_startx_endx:
    case DW_RLE_startx_length:
        list->start = read_indexed_address(list);
        list->end = kind == DW_RLE_startx_endx ? read_indexed_address(list)
                                               : list->start + cursor_uleb(cursor);
        return true;
    case DW_RLE_start_end:
    case DW_RLE_start_length:
        list->start = read_address(list);
        list->end =
            kind == DW_RLE_start_end ? read_address(list) : list->start + cursor_uleb(cursor);
        return true;
    default:
        return false;
    }
}

static struct span find_list(const struct debug_unit *unit, struct debug_value value)
{
    const struct debug_unit *skeleton = unit->skeleton;
    if (unit->format.version < 5) {
        uint64_t base = unit == skeleton ? 0 : skeleton->root.fields[FIELD_RANGES_BASE].number;
        return span_from(debug_file_section(skeleton->file, DEBUG_RANGES), base + value.number);
    }
    struct span section = debug_file_section(unit->file, DEBUG_RNGLISTS);
    if (value.form != DW_FORM_rnglistx)
        return span_from(section, value.number);
    section = span_from(section, unit->root.fields[FIELD_RNGLISTS_BASE].number);
    struct cursor entry = cursor_over(span_from(section, value.number * unit->format.offset_size));
    uint64_t offset = cursor_uint(&entry, unit->format.offset_size);
    return entry.failed ? (struct span){0} : span_from(section, offset);
}

void debug_ranges_add(const struct debug_unit *unit, const struct debug_entry *entry,
                      uint32_t value, struct range_index *out)
{
    if (!entry->fields[FIELD_RANGES].form) {
        uint64_t start = address_of(unit, entry->fields[FIELD_LOW_PC]);
        struct debug_value high = entry->fields[FIELD_HIGH_PC];
        range_index_add(out, start, is_address(high) ? address_of(unit, high) : start + high.number,
                        value);
        return;
    }
    struct debug_file *file = unit->file;
    struct list list = {.unit = unit,
                        .cursor = cursor_over(find_list(unit, entry->fields[FIELD_RANGES])),
                        .base =
                            address_of(unit->skeleton, unit->skeleton->root.fields[FIELD_LOW_PC])};
    uint64_t max_ranges =
        (uint64_t)debug_file_section(file, DEBUG_INFO).size * MAX_RANGES_PER_BYTE +
        list.cursor.left;
    while (file->ranges_read++ < max_ranges &&
           (unit->format.version < 5 ? step_before_version_5(&list) : step(&list)) &&
           !list.cursor.failed)
        range_index_add(out, list.start, list.end, value);
}
