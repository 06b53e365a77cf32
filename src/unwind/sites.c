#include "unwind/sites.h"

enum { FIRST_SLOT_COUNT = 4096, LARGEST_SHORT_FRAME = 1 << 28 };

struct binary_tables {
    struct cfi_table eh_frame, debug_frame;
    bool has_debug_frame;
};

static struct binary_tables *tables_of(struct sites *sites, struct binary *binary)
{
    struct binary_tables **tables = vector_at(&sites->tables, binary->id);
    if (!*tables) {
        *tables = NEW(struct binary_tables);
        cfi_table_init_eh_frame(&(*tables)->eh_frame, binary->image);
    }
    return *tables;
}

/* Most binaries never need it, and it may have to be found, decompressed and indexed. */
static const struct cfi_table *debug_frame_of(struct binary_tables *tables, struct binary *binary)
{
    if (!tables->has_debug_frame) {
        cfi_table_init_debug_frame(&tables->debug_frame, binary->image);
        if (!tables->debug_frame.section.bytes.size && binary_debug_image(binary))
            cfi_table_init_debug_frame(&tables->debug_frame, binary_debug_image(binary));
        tables->has_debug_frame = true;
    }
    return &tables->debug_frame;
}

static bool decode_go(const struct arch *arch, struct site *site,
                      const struct go_function *function, struct cfi_row *row)
{
    int32_t frame_size = 0;
    site->stop = function->switches_stacks ? STOP_STACK_SWITCH : STOP_NO_UNWIND_INFO;
    if (function->switches_stacks ||
        !go_table_frame_size(binary_go_table(site->binary), function, site->address, &frame_size))
        return false;
    arch->describe_go(frame_size, row);
    if (function->is_outermost)
        row->registers[row->return_register].how = CFI_UNDEFINED;
    row->function = function->start;
    return true;
}

/* On failure, sets the site's `stop`. */
static bool decode_row(struct sites *sites, const struct arch *arch, struct site *site,
                       struct cfi_row *row)
{
    struct binary *binary = site->binary;
    if (!binary_image(binary) || binary->image->machine != arch->machine) {
        bool is_generated = binary->kind == BINARY_ANONYMOUS || binary->problem == BINARY_NOT_ELF;
        site->stop = is_generated ? STOP_NO_UNWIND_INFO : STOP_NO_BINARY;
        return false;
    }
    /* Go's own table comes first: its DWARF knows neither outermost frames nor stack switches. */
    struct go_function function;
    if (go_table_find(binary_go_table(binary), site->address, &function))
        return decode_go(arch, site, &function, row);

    struct binary_tables *tables = tables_of(sites, binary);
    enum cfi_result result = cfi_find_row(&tables->eh_frame, site->address, row);
    if (result == CFI_ABSENT)
        result = cfi_find_row(debug_frame_of(tables, binary), site->address, row);
    site->stop = result == CFI_DAMAGED ? STOP_BAD_UNWIND_INFO : STOP_NO_UNWIND_INFO;
    return result == CFI_FOUND ||
           (result == CFI_ABSENT && arch->describe(binary, site->address, site->is_call, row));
}

static bool is_short_slot(const struct cfi_rule *rule)
{
    return rule->how == CFI_AT_OFFSET && rule->offset < 0 && rule->offset >= INT16_MIN;
}

static struct short_rule shorten(const struct arch *arch, const struct cfi_row *row)
{
    const struct cfi_rule *cfa = &row->cfa, *fp = &row->registers[arch->fp];
    const struct cfi_rule *return_address = &row->registers[row->return_register];
    if (return_address->how == CFI_UNDEFINED)
        return (struct short_rule){.kind = SHORT_ROOT};
    if (row->is_signal_frame || cfa->how != CFI_IN_REGISTER ||
        (cfa->base != arch->sp && cfa->base != arch->fp) || cfa->offset < 0 ||
        cfa->offset > LARGEST_SHORT_FRAME || row->registers[arch->sp].how != CFI_SAME ||
        !is_short_slot(return_address) || (fp->how != CFI_SAME && !is_short_slot(fp)))
        return (struct short_rule){.kind = SHORT_NONE};
    return (struct short_rule){cfa->offset, cfa->base == arch->sp ? SHORT_FROM_SP : SHORT_FROM_FP,
                               return_address->offset, fp->how == CFI_SAME ? 0 : fp->offset};
}

static struct site_slot *place(struct sites *sites, struct site_slot slot)
{
    size_t at = site_hash(slot.address, slot.binary_and_kind) & sites->slot_mask;
    while (sites->slots[at].binary_and_kind)
        at = (at + 1) & sites->slot_mask;
    sites->slots[at] = slot;
    return &sites->slots[at];
}

static void grow(struct sites *sites)
{
    OWNED_MEMORY struct site_slot *old = sites->slots;
    size_t old_count = old ? sites->slot_mask + 1 : 0;
    sites->slot_mask = MAX(old_count * 2, FIRST_SLOT_COUNT) - 1;
    sites->slots = memory_new(sites->slot_mask + 1, sizeof *sites->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].binary_and_kind)
            place(sites, old[i]);
}

const struct site_slot *sites_add(struct sites *sites, const struct arch *arch,
                                  struct binary *binary, uint64_t address, bool is_call)
{
    if (sites->all.count * 2 >= sites->slot_mask)
        grow(sites);
    struct site_slot slot = {
        address, binary->id << 1 | is_call, MAX(sites->all.count, 1), {.kind = SHORT_NONE}};
    struct site *site = vector_at(&sites->all, slot.site);
    *site = (struct site){.binary = binary, .address = address, .is_call = is_call};
    struct cfi_row row;
    site->has_row = decode_row(sites, arch, site, &row);
    if (site->has_row) {
        site->function = row.function;
        site->is_signal_return = row.is_signal_frame;
        slot.rule = shorten(arch, &row);
    }
    return place(sites, slot);
}

const struct cfi_row *sites_row(struct sites *sites, const struct arch *arch, uint32_t id)
{
    struct site *site = &sites->all.items[id];
    if (site->has_row && !site->row) {
        struct cfi_row row;
        site->has_row = decode_row(sites, arch, site, &row);
        site->row = site->has_row ? arena_copy(&sites->rows, &row, sizeof row) : NULL;
    }
    return site->row;
}

uint64_t sites_gap_start(struct sites *sites, struct binary *binary, uint64_t address)
{
    struct binary_tables *tables = tables_of(sites, binary);
    uint64_t by_eh_frame = cfi_covered_until(&tables->eh_frame, address);
    uint64_t by_debug_frame = cfi_covered_until(debug_frame_of(tables, binary), address);
    const struct segment *segment = image_code_segment(binary->image, address);
    return MAX(MAX(by_eh_frame, by_debug_frame), segment ? segment->address : address);
}

void sites_deinit(struct sites *sites)
{
    vector_each (tables, &sites->tables) {
        if (*tables) {
            cfi_table_deinit(&(*tables)->eh_frame);
            cfi_table_deinit(&(*tables)->debug_frame);
        }
        free(*tables);
    }
    vector_free(&sites->tables);
    vector_free(&sites->all);
    arena_deinit(&sites->rows);
    free(sites->slots);
    *sites = (struct sites){0};
}
