#include "unwind/sites.h"

#include "unwind/go_rows.h"
#include "unwind/tables.h"

enum { FIRST_SLOT_COUNT = 4096, TABLE_GROWTH = 4, LARGEST_SHORT_FRAME = 1 << 28 };

static struct tables *tables_of(struct sites *sites, struct binary *binary)
{
    pthread_mutex_lock(&sites->lock);
    struct tables **slot = vector_at(&sites->tables, binary->id);
    struct tables *tables = *slot = *slot ? *slot : tables_create(binary);
    pthread_mutex_unlock(&sites->lock);
    return tables;
}

/* NULL, with the site's `stop` set, where its binary has nothing for this CPU. */
static struct tables *tables_of_site(struct sites *sites, const struct arch *arch,
                                     struct site *site)
{
    struct binary *binary = site->binary;
    if (arch && binary_image(binary) && binary->image->machine == arch->machine)
        return tables_of(sites, binary);
    site->stop = binary_is_generated(binary) ? STOP_NO_UNWIND_INFO : STOP_NO_BINARY;
    return NULL;
}

static bool decode_row_by_tables(struct tables *tables, const struct arch *arch, struct site *site,
                                 struct cfi_row *row)
{
    struct binary *binary = site->binary;
    enum cfi_result result = arch->find_row
                                 ? arch->find_row(tables, site->address, site->is_call, row)
                                 : tables_find_row(tables, site->address, row);
    site->stop = result == CFI_DAMAGED ? STOP_BAD_UNWIND_INFO : STOP_NO_UNWIND_INFO;
    if (result != CFI_ABSENT)
        return result == CFI_FOUND;
    return (arch->describe && arch->describe(binary, site->address, site->is_call, row)) ||
           tables_derive_row(tables, site->address, site->is_call, row);
}

static bool decode_go_row(struct tables *tables, const struct arch *arch, const struct go_site *go,
                          struct site *site, struct cfi_row *row)
{
    site->is_signal_return = go->returns_to_start;
    site->is_proved_call = go_is_made_up_caller(&go->function);
    site->stop = go_switches_stacks(&go->function) ? STOP_STACK_SWITCH : STOP_NO_UNWIND_INFO;
    bool has_row = go_find_row(tables, arch, go, row);
    if (!has_row && go_returns_from_signal(&go->function))
        site->stop = STOP_STACK_SWITCH;
    row->function = go->function.start;
    /* Only the complete path knows what to do where it leads off the stack. */
    row->is_derived = has_row && (row->is_derived || site->stop == STOP_STACK_SWITCH);
    return has_row;
}

/* On failure, sets the site's `stop`. */
static bool decode_row(struct tables *tables, const struct arch *arch, struct site *site,
                       struct cfi_row *row)
{
    struct go_site go;
    if (go_site_at(site->binary, site->address, site->is_call, &go))
        return decode_go_row(tables, arch, &go, site, row);
    if (!decode_row_by_tables(tables, arch, site, row))
        return false;
    site->is_signal_return = row->is_signal_frame;
    return true;
}

bool sites_could_be_caller(struct sites *sites, const struct arch *arch, site_id id)
{
    struct site *site = sites_get(sites, id);
    if (!site->is_call || atomic_load_explicit(&site->is_proved_call, memory_order_relaxed))
        return true;
    const struct image *image = binary_image(site->binary);
    bool is_proved =
        site->is_signal_return || !image || arch->follows_call(image, site->address + 1);
    atomic_store_explicit(&site->is_proved_call, is_proved, memory_order_relaxed);
    return is_proved;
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
    /* What a derived row finds has to be checked, which the fast path does not do. */
    if (row->is_signal_frame || row->is_derived || cfa->how != CFI_IN_REGISTER ||
        (cfa->base != arch->sp && cfa->base != arch->fp) || cfa->offset < 0 ||
        cfa->offset > LARGEST_SHORT_FRAME || row->registers[arch->sp].how != CFI_SAME ||
        !(is_in_lr || is_short_slot(return_address)) || (fp->how != CFI_SAME && !is_short_slot(fp)))
        return (struct short_rule){.kind = SHORT_NONE};
    return (struct short_rule){.cfa_offset = cfa->offset,
                               .kind = cfa->base == arch->sp ? SHORT_FROM_SP : SHORT_FROM_FP,
                               .return_offset = is_in_lr ? 0 : return_address->offset,
                               .fp_offset = fp->how == CFI_SAME ? 0 : fp->offset};
}

static const struct cfi_row *keep_row(struct sites *sites, struct site *site,
                                      const struct cfi_row *row)
{
    pthread_mutex_lock(&sites->lock);
    const struct cfi_row *kept = arena_copy(&sites->rows, row, sizeof *row);
    atomic_store_explicit(&site->row, kept, memory_order_release);
    pthread_mutex_unlock(&sites->lock);
    return kept;
}

static struct short_rule find_jit_rule(struct sites *sites, const struct arch *arch,
                                       struct site *site)
{
    struct cfi_row row;
    site->stop = STOP_NO_UNWIND_INFO;
    site->has_row = cfi_find_row(site->binary->jit_frames, site->address, &row) == CFI_FOUND;
    return site->has_row ? shorten(arch, keep_row(sites, site, &row), site->is_call)
                         : (struct short_rule){.kind = SHORT_NONE};
}

/* It fills in the rest of @p site. */
static struct short_rule find_rule(struct sites *sites, const struct arch *arch, struct site *site)
{
    if (arch && site->binary->jit_frames)
        return find_jit_rule(sites, arch, site);
    struct tables *tables = tables_of_site(sites, arch, site);
    struct cached_rule cached;
    struct cfi_row row;
    if (tables && cached_rules_find(&tables->cached_rules, site->address, site->is_call, &cached)) {
        site->has_row = true;
        site->function = cached.function;
        return cached.rule;
    }
    site->has_row = tables && decode_row(tables, arch, site, &row);
    site->function = site->has_row ? row.function : 0;
    if (tables && !site->function)
        site->function = tables_derive_function_start(tables, site->address);
    if (!site->has_row)
        return (struct short_rule){.kind = SHORT_NONE};
    if (row.is_derived)
        keep_row(sites, site, &row);
    struct short_rule rule = shorten(arch, &row, site->is_call);
    if (rule.kind < SHORT_ROOT && tables_eh_frame_covers(tables, site->address))
        cached_rules_add(&tables->cached_rules, site->address, site->is_call,
                         (struct cached_rule){.function = row.function, .rule = rule});
    return rule;
}

static const struct site_slot *table_insert(struct site_table *table, const struct site_slot *slot)
{
    uint32_t tag = atomic_load_explicit(&slot->tag, memory_order_relaxed);
    size_t at = site_hash(slot->address, tag) & table->mask;
    while (atomic_load_explicit(&table->slots[at].tag, memory_order_relaxed))
        at = (at + 1) & table->mask;
    struct site_slot *free_slot = &table->slots[at];
    free_slot->address = slot->address;
    free_slot->site = slot->site;
    free_slot->rule = slot->rule;
    atomic_store_explicit(&free_slot->tag, tag, memory_order_release);
    return free_slot;
}

static struct site_table *table_with_room(struct sites *sites)
{
    struct site_table *old = sites->table;
    if (old && sites->count * 2 < old->mask)
        return old;
    size_t count = old ? (old->mask + 1) * TABLE_GROWTH : FIRST_SLOT_COUNT;
    struct site_table *table = memory_new(1, sizeof *table + count * sizeof *table->slots);
    table->mask = count - 1;
    table->outgrown = old;
    for (size_t i = 0; old && i <= old->mask; i++)
        if (atomic_load_explicit(&old->slots[i].tag, memory_order_relaxed))
            table_insert(table, &old->slots[i]);
    atomic_store_explicit(&sites->table, table, memory_order_release);
    return table;
}

static site_id append_site(struct sites *sites, const struct site *site)
{
    site_id id = ++sites->count;
    unsigned block = site_block(id);
    if (!sites->blocks[block])
        sites->blocks[block] =
            memory_resize(NULL, (size_t)1 << (block + FIRST_SITE_BLOCK_BITS), sizeof *site);
    memcpy(sites_get(sites, id), site, sizeof *site);
    return id;
}

const struct site_slot *sites_add(struct sites *sites, const struct arch *arch,
                                  struct binary *binary, uint64_t address, bool is_call)
{
    uint32_t tag = site_tag(arch, binary, is_call);
    struct site site = {.binary = binary, .address = address, .is_call = is_call};
    struct site_slot slot = {.address = address, .tag = tag, .rule = find_rule(sites, arch, &site)};
    pthread_mutex_lock(&sites->lock);
    /* Another thread may have decoded it meanwhile. */
    const struct site_slot *added = site_table_find(sites->table, address, tag);
    if (!added) {
        slot.site = append_site(sites, &site);
        added = table_insert(table_with_room(sites), &slot);
    }
    pthread_mutex_unlock(&sites->lock);
    return added;
}

const struct cfi_row *sites_row(struct sites *sites, const struct arch *arch, site_id id)
{
    struct site *site = sites_get(sites, id);
    const struct cfi_row *kept = atomic_load_explicit(&site->row, memory_order_acquire);
    if (kept || !site->has_row)
        return kept;
    struct site again = {
        .binary = site->binary, .address = site->address, .is_call = site->is_call};
    struct cfi_row row;
    struct tables *tables = tables_of_site(sites, arch, &again);
    return tables && decode_row(tables, arch, &again, &row) ? keep_row(sites, site, &row) : NULL;
}

uint32_t sites_frame_size(struct sites *sites, site_id id)
{
    struct site *site = sites_get(sites, id);
    if (!site->frame_size && binary_image(site->binary))
        site->frame_size = 1 + tables_frame_size(tables_of(sites, site->binary), site->function,
                                                 site->address, site->is_call);
    return MAX(site->frame_size, 1) - 1;
}

uint64_t sites_gap_start(struct sites *sites, struct binary *binary, uint64_t address)
{
    return tables_gap_start(tables_of(sites, binary), address);
}

size_t sites_count(struct sites *sites)
{
    pthread_mutex_lock(&sites->lock);
    size_t count = sites->count;
    pthread_mutex_unlock(&sites->lock);
    return count;
}

void sites_deinit(struct sites *sites)
{
    vector_each (tables, &sites->tables)
        tables_destroy(*tables);
    vector_free(&sites->tables);
    arena_deinit(&sites->rows);
    for (size_t block = 0; block < SITE_BLOCKS; block++)
        free(sites->blocks[block]);
    for (struct site_table *table = sites->table, *outgrown; table; table = outgrown) {
        outgrown = table->outgrown;
        free(table);
    }
    memset(sites, 0, sizeof *sites);
}
