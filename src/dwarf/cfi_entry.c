#include "dwarf/cfi_entry.h"

#include "base/sort.h"

#include <dwarf.h>

enum { LINKER_INDEX_ENTRY_SIZE = 8, LONGEST_AUGMENTATION = 16 };

struct cfi_record {
    struct cursor body; /* what follows the id */
    uint64_t end;       /* the offset of the next record */
    uint64_t common_offset;
    bool is_common;
};

uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct section *section,
                          uint8_t word_size)
{
    uint64_t base = 0, value = 0;
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        base = section->address + ((uintptr_t)cursor->at - (uintptr_t)section->bytes.bytes);
    else if ((encoding & 0x70) == DW_EH_PE_datarel)
        base = section->address;
    else if (encoding & 0x70)
        cursor_fail(cursor);

    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        value = cursor_uint(cursor, word_size);
        break;
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        value = cursor_leb(cursor, encoding & DW_EH_PE_signed);
        break;
    case DW_EH_PE_udata2:
        value = cursor_u16(cursor);
        break;
    case DW_EH_PE_sdata2:
        value = (int16_t)cursor_u16(cursor);
        break;
    case DW_EH_PE_udata4:
        value = cursor_u32(cursor);
        break;
    case DW_EH_PE_sdata4:
        value = (int32_t)cursor_u32(cursor);
        break;
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        value = cursor_u64(cursor);
        break;
    default:
        cursor_fail(cursor);
    }
    return word_size == 4 ? (uint32_t)(base + value) : base + value;
}

/* False at the end of the table. */
static bool read_record(const struct cfi_table *table, uint64_t offset, struct cfi_record *record)
{
    struct cursor cursor = cursor_over(span_from(table->section.bytes, offset));
    uint64_t length = cursor_u32(&cursor);
    bool is_wide = length == UINT32_MAX;
    if (is_wide)
        length = cursor_u64(&cursor);
    uint64_t id_offset = offset + (is_wide ? 12 : 4);
    record->body = cursor_over(cursor_take(&cursor, length));
    record->end = id_offset + length;
    uint64_t id = cursor_uint(&record->body, is_wide && !table->is_eh_frame ? 8 : 4);
    record->is_common = id == (table->is_eh_frame ? 0 : is_wide ? UINT64_MAX : UINT32_MAX);
    record->common_offset = table->is_eh_frame ? id_offset - id : id;
    return !record->body.failed;
}

static bool read_augmentation(const struct cfi_table *table, const char *letters,
                              struct cursor data, struct fde *fde)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'P')
            cfi_read_pointer(&data, cursor_u8(&data) & 0x0f, &table->section, table->word_size);
        else if (*letters == 'S')
            fde->is_signal_frame = true;
        else if (*letters != 'B' && *letters != 'G')
            return false;
    }
    return !data.failed;
}

static bool read_common(const struct cfi_table *table, uint64_t offset, struct fde *fde)
{
    struct cfi_record record;
    if (!read_record(table, offset, &record) || !record.is_common)
        return false;
    struct cursor *body = &record.body;
    uint8_t version = cursor_u8(body);
    /* It is read again for each entry that shares it. */
    if (!body->left || !memchr(body->at, 0, MIN(body->left, LONGEST_AUGMENTATION + 1)))
        return false;
    const char *augmentation = cursor_string(body);
    if (version >= 4)
        cursor_u16(body); /* The sizes of an address and of a segment selector. */
    fde->code_alignment = cursor_uleb(body);
    fde->data_alignment = cursor_sleb(body);
    fde->return_register = version == 1 ? cursor_u8(body) : cursor_uleb(body);
    fde->has_augmentation_data = *augmentation == 'z';
    struct span data = cursor_take(body, fde->has_augmentation_data ? cursor_uleb(body) : 0);
    fde->common_instructions = cursor_take(body, body->left);
    return !body->failed && version >= 1 && version <= 5 &&
           read_augmentation(table, augmentation + fde->has_augmentation_data, cursor_over(data),
                             fde);
}

static bool read_fde(const struct cfi_table *table, struct cfi_record *record, struct fde *fde)
{
    *fde = (struct fde){0};
    if (record->is_common || !read_common(table, record->common_offset, fde))
        return false;
    struct cursor *body = &record->body;
    fde->start = cfi_read_pointer(body, fde->pointer_encoding, &table->section, table->word_size);
    fde->size =
        cfi_read_pointer(body, fde->pointer_encoding & 0x0f, &table->section, table->word_size);
    if (fde->has_augmentation_data)
        cursor_take(body, cursor_uleb(body));
    fde->instructions = cursor_take(body, body->left);
    return !body->failed;
}

static void build_index(struct cfi_table *table)
{
    struct cfi_record record;
    struct fde fde;
    for (uint64_t offset = 0; offset < table->section.bytes.size; offset = record.end) {
        if (!read_record(table, offset, &record)) {
            /* A static link can leave a terminator in the middle of the section. */
            if (record.end != offset + 4)
                break;
            continue;
        }
        /* Linkers leave the entries of discarded functions behind, at address 0. */
        if (read_fde(table, &record, &fde) && fde.start && fde.size)
            vector_push(&table->own_index,
                        (struct cfi_index_entry){.start = fde.start, .offset = offset});
    }
    sort_by_leading_key(table->own_index.items, table->own_index.count,
                        sizeof *table->own_index.items);
}

static bool use_linker_index(struct cfi_table *table, const struct image *image)
{
    const struct section *header = &image->eh_frame_hdr;
    struct cursor cursor = cursor_over(header->bytes);
    uint8_t version = cursor_u8(&cursor);
    uint8_t frames_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor);
    uint8_t index_encoding = cursor_u8(&cursor);
    uint64_t address = cfi_read_pointer(&cursor, frames_encoding, header, table->word_size);
    uint64_t count = cfi_read_pointer(&cursor, count_encoding, header, table->word_size);
    struct span index = cursor_take_array(&cursor, count, LINKER_INDEX_ENTRY_SIZE);
    if (version != 1 || index_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || !index.size)
        return false;
    table->section = (struct section){.bytes = image_bytes_at(image, address), .address = address};
    /* lld sorts the offsets as unsigned, which puts code below the header after that above it. */
    struct cursor first = cursor_over(index);
    struct cursor last = cursor_over(span_from(index, index.size - LINKER_INDEX_ENTRY_SIZE));
    if ((int32_t)cursor_u32(&first) > (int32_t)cursor_u32(&last))
        return false;
    table->linker_index = index;
    table->linker_index_base = header->address;
    return true;
}

void cfi_table_init_eh_frame(struct cfi_table *table, struct image *image)
{
    *table = (struct cfi_table){.is_eh_frame = true, .word_size = image->word_size};
    if (use_linker_index(table, image))
        return;
    if (image_has_section(image, ".eh_frame"))
        table->section = image_section(image, ".eh_frame");
    build_index(table);
}

void cfi_table_init_debug_frame(struct cfi_table *table, struct image *image)
{
    *table = (struct cfi_table){.section = image_section(image, ".debug_frame"),
                                .word_size = image->word_size};
    build_index(table);
}

void cfi_table_init_section(struct cfi_table *table, struct section eh_frame, uint8_t word_size)
{
    *table = (struct cfi_table){.section = eh_frame, .is_eh_frame = true, .word_size = word_size};
    build_index(table);
}

void cfi_table_deinit(struct cfi_table *table)
{
    vector_free(&table->own_index);
}

static uint64_t linker_index_field(const struct cfi_table *table, size_t entry, size_t field)
{
    int32_t relative;
    memcpy(&relative, table->linker_index.bytes + entry * LINKER_INDEX_ENTRY_SIZE + field * 4, 4);
    return table->linker_index_base + relative;
}

static bool find_offset(const struct cfi_table *table, uint64_t address, uint64_t *offset)
{
    if (!table->linker_index.size) {
        size_t after = vector_rank(&table->own_index, start, address);
        *offset = after ? table->own_index.items[after - 1].offset : 0;
        return after;
    }
    size_t entry = 0;
    for (size_t count = table->linker_index.size / LINKER_INDEX_ENTRY_SIZE; count > 1;) {
        size_t half = count / 2;
        for (size_t side = 0; side < 2; side++)
            __builtin_prefetch(table->linker_index.bytes +
                               (entry + side * half + half / 2) * LINKER_INDEX_ENTRY_SIZE);
        entry += linker_index_field(table, entry + half, 0) <= address ? half : 0;
        count -= half;
    }
    *offset = linker_index_field(table, entry, 1) - table->section.address;
    return linker_index_field(table, entry, 0) <= address;
}

enum cfi_result fde_find(const struct cfi_table *table, uint64_t address, struct fde *fde)
{
    uint64_t offset;
    struct cfi_record record;
    if (!find_offset(table, address, &offset))
        return CFI_ABSENT;
    return read_record(table, offset, &record) && read_fde(table, &record, fde) ? CFI_FOUND
                                                                                : CFI_DAMAGED;
}

uint64_t cfi_covered_until(const struct cfi_table *table, uint64_t address)
{
    struct fde fde;
    return fde_find(table, address, &fde) == CFI_FOUND ? fde.start + fde.size : 0;
}
