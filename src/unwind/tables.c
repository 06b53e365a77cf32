#include "unwind/tables.h"

struct tables *tables_create(struct binary *binary)
{
    struct tables *tables = NEW(struct tables);
    tables->binary = binary;
    cfi_table_init_eh_frame(&tables->eh_frame, binary->image);
    cached_rules_init(&tables->cached_rules, binary->image);
    x86_code_init(&tables->x86_code, binary);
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
    x86_code_deinit(&tables->x86_code);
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

/* A segment can hold constants too. */
static struct code_range code_around(const struct image *image, uint64_t address)
{
    vector_each (section, &image->sections) {
        const GElf_Shdr *header = &section->fields;
        if ((header->sh_flags & SHF_EXECINSTR) && address - header->sh_addr < header->sh_size)
            return (struct code_range){.start = header->sh_addr,
                                       .end = header->sh_addr + header->sh_size};
    }
    const struct segment *segment = image_code_segment(image, address);
    if (!segment)
        return (struct code_range){0};
    return (struct code_range){.start = segment->address,
                               .end = segment->address + segment->file_size};
}

/* All of the stretch without rows, within one section. Empty where a table covers @p address. */
static struct code_range tables_gap(struct tables *tables, uint64_t address)
{
    struct code_range gap = code_around(tables->binary->image, address);
    gap.start = MAX(gap.start, tables_gap_start(tables, address));
    if (gap.start > address || gap.end <= address)
        return (struct code_range){0};
    for (uint64_t inside = address; gap.end - inside > 1;) {
        uint64_t middle = inside + (gap.end - inside) / 2;
        if (tables_gap_start(tables, middle) <= gap.start)
            inside = middle;
        else
            gap.end = middle;
    }
    return gap;
}

bool tables_derive_row(struct tables *tables, uint64_t address, bool is_call, struct cfi_row *row)
{
    return tables->binary->image->machine == EM_X86_64 &&
           x86_derive_row(&tables->x86_code, tables_gap(tables, address), address, is_call, row);
}

uint32_t tables_frame_size(struct tables *tables, uint64_t start, uint64_t address, bool is_call)
{
    if (tables->binary->image->machine != EM_X86_64 || !start)
        return 0;
    struct code_range function = {.start = start, .end = tables_function_end(tables, start)};
    return address < function.end ? x86_frame_size(&tables->x86_code, function, address, is_call)
                                  : 0;
}

uint64_t tables_derive_function_start(struct tables *tables, uint64_t address)
{
    if (tables->binary->image->machine != EM_X86_64 || binary_find_name(tables->binary, address))
        return 0;
    return x86_function_start(&tables->x86_code, tables_gap(tables, address), address);
}

uint64_t tables_function_end(struct tables *tables, uint64_t start)
{
    uint64_t end = tables_gap_start(tables, start);
    if (end > start)
        return end;
    if (tables->binary->image->machine != EM_X86_64)
        return 0;
    return x86_function_end(&tables->x86_code, tables_gap(tables, start), start);
}
