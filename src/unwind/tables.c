#include "unwind/tables.h"

struct tables *tables_create(struct binary *binary)
{
    struct tables *tables = NEW(struct tables);
    tables->binary = binary;
    cfi_table_init_eh_frame(&tables->eh_frame, binary->image);
    cached_rules_init(&tables->cached_rules, binary->image);
    return tables;
}

void tables_destroy(struct tables *tables)
{
    if (!tables)
        return;
    if (binary_image(tables->binary))
        cached_rules_save(&tables->cached_rules);
    cached_rules_deinit(&tables->cached_rules);
    cfi_table_deinit(&tables->eh_frame);
    cfi_table_deinit(&tables->debug_frame);
    free(tables);
}

/* Most binaries never need it, and it may have to be found, decompressed and indexed. */
static const struct cfi_table *debug_frame_of(struct tables *tables)
{
    struct binary *binary = tables->binary;
    if (once_begin(&tables->debug_frame_once)) {
        cfi_table_init_debug_frame(&tables->debug_frame, binary->image);
        if (!tables->debug_frame.section.bytes.size && binary_debug_image(binary))
            cfi_table_init_debug_frame(&tables->debug_frame, binary_debug_image(binary));
        once_end(&tables->debug_frame_once);
    }
    return &tables->debug_frame;
}

enum cfi_result tables_find_row(struct tables *tables, uint64_t address, struct cfi_row *row)
{
    enum cfi_result result = cfi_find_row(&tables->eh_frame, address, row);
    return result == CFI_ABSENT ? cfi_find_row(debug_frame_of(tables), address, row) : result;
}

bool tables_eh_frame_covers(const struct tables *tables, uint64_t address)
{
    return cfi_covered_until(&tables->eh_frame, address) > address;
}

uint64_t tables_gap_start(struct tables *tables, uint64_t address)
{
    uint64_t by_eh_frame = cfi_covered_until(&tables->eh_frame, address);
    uint64_t by_debug_frame = cfi_covered_until(debug_frame_of(tables), address);
    const struct segment *segment = image_code_segment(tables->binary->image, address);
    return MAX(MAX(by_eh_frame, by_debug_frame), segment ? segment->address : address);
}
