#include "unwind/sites.h"

#include "unwind/tables.h"

enum { FIRST_SLOT_COUNT = 4096, LARGEST_SHORT_FRAME = 1 << 28 };

static struct tables *tables_of(struct sites *sites, struct binary *binary)
{
    struct tables **tables = vector_at(&sites->tables, binary->id);
    if (!*tables)
        *tables = tables_create(binary);
    return *tables;
}

/* Go keeps the link register at the bottom of a frame. */
static void describe_go_with_link_register(const struct arch *arch, int32_t frame_size,
                                           struct cfi_row *row)
{
    *row = (struct cfi_row){{CFI_IN_REGISTER, arch->sp, frame_size}, .return_register = arch->lr};
    if (frame_size)
        row->registers[arch->lr] = (struct cfi_rule){CFI_AT_OFFSET, .offset = -frame_size};
}

/* A signal handler fakes a call to these: it pushes the link register, and puts the pc into it. */
static void describe_injected_call(const struct arch *arch, const char *name, struct cfi_row *row)
{
    if (strcmp(name, "runtime.asyncPreempt") != 0 && strcmp(name, "runtime.sigpanic") != 0)
        return;
    int32_t pushed = arch->word_size == 8 ? 16 : 4;
    row->registers[arch->pc] =
        row->cfa.offset ? (struct cfi_rule){CFI_AT_OFFSET, .offset = -row->cfa.offset - pushed}
                        : (struct cfi_rule){CFI_IN_REGISTER, arch->lr};
    row->registers[arch->lr] = (struct cfi_rule){CFI_AT_OFFSET, .offset = -pushed};
    row->cfa.offset += pushed;
    row->return_register = arch->pc;
    row->is_signal_frame = true;
}

static bool decode_go(const struct arch *arch, struct site *site,
                      const struct go_function *function, struct cfi_row *row)
{
    int32_t frame_size = 0;
    site->stop = function->switches_stacks ? STOP_STACK_SWITCH : STOP_NO_UNWIND_INFO;
    if (function->switches_stacks ||
        !go_table_frame_size(binary_go_table(site->binary), function, site->address, &frame_size))
        return false;
    if (arch->lr) {
        describe_go_with_link_register(arch, frame_size, row);
        describe_injected_call(arch, function->name, row);
    } else {
        arch->describe_go(frame_size, row);
    }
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

    struct tables *tables = tables_of(sites, binary);
    enum cfi_result result = arch->find_row
                                 ? arch->find_row(tables, site->address, site->is_call, row)
                                 : tables_find_row(tables, site->address, row);
    site->stop = result == CFI_DAMAGED ? STOP_BAD_UNWIND_INFO : STOP_NO_UNWIND_INFO;
    return result == CFI_FOUND || (result == CFI_ABSENT && arch->describe &&
                                   arch->describe(binary, site->address, site->is_call, row));
}

/* Go's runtime makes up return addresses, to preempt goroutines and to end them. */
bool sites_could_be_caller(struct sites *sites, const struct arch *arch, uint32_t id)
{
    struct site *site = &sites->all.items[id];
    if (!site->is_call || site->is_proved_call)
        return true;
    const struct image *image = binary_image(site->binary);
    site->is_proved_call = site->is_signal_return || !image ||
                           arch->follows_call(image, site->address + 1) ||
                           binary_go_table(site->binary)->function_count;
    return site->is_proved_call;
}

static bool is_short_slot(const struct cfi_rule *rule)
{
    return rule->how == CFI_AT_OFFSET && rule->offset < 0 && rule->offset >= INT16_MIN;
}

static struct short_rule shorten(const struct arch *arch, const struct cfi_row *row, bool is_call)
{
    const struct cfi_rule *cfa = &row->cfa, *fp = &row->registers[arch->fp];
    const struct cfi_rule *return_address = &row->registers[row->return_register];
    if (return_address->how == CFI_UNDEFINED)
        return (struct short_rule){.kind = SHORT_ROOT};
    bool is_in_lr =
        arch->lr && row->return_register == arch->lr && !is_call && return_address->how == CFI_SAME;
    if (row->is_signal_frame || cfa->how != CFI_IN_REGISTER ||
        (cfa->base != arch->sp && cfa->base != arch->fp) || cfa->offset < 0 ||
        cfa->offset > LARGEST_SHORT_FRAME || row->registers[arch->sp].how != CFI_SAME ||
        !(is_in_lr || is_short_slot(return_address)) || (fp->how != CFI_SAME && !is_short_slot(fp)))
        return (struct short_rule){.kind = SHORT_NONE};
    return (struct short_rule){cfa->offset, cfa->base == arch->sp ? SHORT_FROM_SP : SHORT_FROM_FP,
                               is_in_lr ? 0 : return_address->offset,
                               fp->how == CFI_SAME ? 0 : fp->offset};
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
    struct site_slot slot = {address,
                             site_binary_and_kind(binary, is_call),
                             MAX(sites->all.count, 1),
                             {.kind = SHORT_NONE}};
    struct site *site = vector_at(&sites->all, slot.site);
    *site = (struct site){.binary = binary, .address = address, .is_call = is_call};
    struct cfi_row row;
    site->has_row = decode_row(sites, arch, site, &row);
    if (site->has_row) {
        site->function = row.function;
        site->is_signal_return = row.is_signal_frame;
        slot.rule = shorten(arch, &row, is_call);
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
    return tables_gap_start(tables_of(sites, binary), address);
}

void sites_deinit(struct sites *sites)
{
    vector_each (tables, &sites->tables)
        tables_destroy(*tables);
    vector_free(&sites->tables);
    vector_free(&sites->all);
    arena_deinit(&sites->rows);
    free(sites->slots);
    free(sites->recent);
    *sites = (struct sites){0};
}
