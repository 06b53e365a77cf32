/*
 * The fast path. It tracks three registers, and gives up on anything out of the ordinary.
 *
 * A frame is two loads that each wait for the other: the rule says where the return address is, and
 * that finds the next rule. Both mostly miss the cache. So stacks are walked side by side, each in
 * a lane, and what one lane needs next is fetched while the others take their steps.
 */
#include "unwind/unwind.h"

#include "unwind/other_stack.h"
#include "unwind/walk.h"

#define RARE __attribute__((noinline))
#define HOT inline __attribute__((always_inline))

struct lane {
    uint64_t pc, sp, fp;

    /* Between a step to the caller and its rule. */
    const struct site_slot *slot; /* where the site is, unless another was there first */
    uint64_t site_address;
    /* Between a rule and the step: offsets in the copy, at which whole words can be read. */
    size_t return_offset, fp_offset;
    uint64_t fp_is_saved; /* all bits or none */

    /* Of the mapping of the last frame. */
    uint64_t map_start, map_size, map_bias;
    uint32_t site_tag;
    struct binary *binary;

    const uint8_t *stack;
    uint64_t stack_start, stack_words_end; /* the latter as an offset */
    uint64_t address_mask;
    site_id *next_site, *sites_end; /* the count of `out` is not kept up to date */
    const struct unwind_input *input;
    struct unwound *out;
};

static void store_count(struct lane *lane)
{
    lane->out->sites.count = lane->next_site - lane->out->sites.items;
}

static void load_count(struct lane *lane)
{
    struct unwound *out = lane->out;
    vector_reserve(&out->sites, out->sites.count + 1);
    lane->next_site = out->sites.items + out->sites.count;
    lane->sites_end = out->sites.items + MIN(out->sites.capacity, UNWIND_MAX_FRAMES);
}

/* This and the next end a lane, and return false as its steps then do. */
static bool finish(struct sites *sites, struct lane *lane, enum stop stop)
{
    store_count(lane);
    walk_finish(sites, lane->input->arch, stop, lane->out);
    return false;
}

static RARE bool start_again_completely(struct sites *sites, struct lane *lane)
{
    unwind_completely(sites, lane->input, lane->out);
    return false;
}

static bool enter_mapping(struct lane *lane, uint64_t address)
{
    const struct mapping *mapping = maps_find(lane->input->maps, address);
    if (!mapping)
        return false;
    lane->map_start = mapping->start;
    lane->map_size = mapping->end - mapping->start;
    lane->map_bias = mapping->bias;
    lane->binary = mapping->binary;
    lane->site_tag = site_tag(lane->input->arch, mapping->binary, true);
    return true;
}

/* Work out the site of a caller at @p pc, and fetch its rule. */
static HOT bool aim_at_caller(struct sites *sites, const struct site_table *table,
                              struct lane *lane, uint64_t pc)
{
    lane->pc = pc;
    if (UNLIKELY(pc - 1 - lane->map_start >= lane->map_size) && !enter_mapping(lane, pc - 1))
        return start_again_completely(sites, lane);
    lane->site_address = pc - 1 + lane->map_bias;
    lane->slot = &table->slots[site_hash(lane->site_address, lane->site_tag) & table->mask];
    __builtin_prefetch(lane->slot);
    __builtin_prefetch(&lane->slot->rule);
    return true;
}

static const struct site_slot *slot_of_caller(const struct walk *walk, struct lane *lane)
{
    lane->pc = walk->registers.values[walk->input->arch->pc];
    if (!enter_mapping(lane, lane->pc - 1))
        return NULL;
    return sites_find(walk->sites, walk->input->arch, lane->binary, lane->pc - 1 + lane->map_bias,
                      true);
}

/*
 * Most long rules are in leaves, or need no other registers, as in a function that realigns the
 * stack. One that does need a register which was not tracked fails, and we start again. Returns the
 * next frame with a short rule, or NULL if the lane has ended.
 */
static RARE const struct site_slot *take_long_rules(struct sites *sites, struct lane *lane)
{
    const struct arch *arch = lane->input->arch;
    struct walk walk = walk_begin(sites, lane->input);
    store_count(lane);
    bool has_all_registers = !lane->out->sites.count;
    if (!has_all_registers) {
        walk.registers.known = 0;
        registers_set(&walk.registers, arch->fp, lane->fp);
        walk_return(&walk, lane->pc, lane->sp);
    }
    /* A signal frame restores every register, and the frame that it interrupted may need them. */
    while (walk_step(&walk, lane->out)) {
        const struct site_slot *slot = walk.is_interrupted ? NULL : slot_of_caller(&walk, lane);
        if (slot && slot->rule.kind != SHORT_NONE &&
            registers_get(&walk.registers, arch->fp, &lane->fp)) {
            lane->sp = walk.registers.values[arch->sp];
            load_count(lane);
            return slot;
        }
    }
    if (has_all_registers || walk.stop == STOP_ROOT || walk.stop == STOP_NO_BINARY)
        walk_finish(sites, arch, walk.stop, lane->out);
    else
        start_again_completely(sites, lane);
    return NULL;
}

/* For a slot that is not in the copy. */
static RARE bool leave_copy(struct sites *sites, struct lane *lane, uint64_t return_slot)
{
    bool is_plainly_cut = return_slot - lane->stack_start >= lane->stack_words_end &&
                          other_stack_stop(lane->input, lane->sp, return_slot) == STOP_COPY_ENDED;
    return is_plainly_cut ? finish(sites, lane, STOP_COPY_ENDED)
                          : start_again_completely(sites, lane);
}

/* Add the frame, and fetch the part of the stack that has its caller. */
static HOT bool apply_short_rule(struct sites *sites, struct lane *lane, site_id site,
                                 struct short_rule rule)
{
    *lane->next_site++ = site;
    uint64_t sp = lane->sp, from_fp = -(uint64_t)(rule.kind == SHORT_FROM_FP);
    uint64_t cfa = ((lane->fp & from_fp) | (sp & ~from_fp)) + rule.cfa_offset;
    uint64_t return_slot = cfa + rule.return_offset, fp_slot = cfa + rule.fp_offset;
    /* In an epilogue the slot is below the stack pointer, and the register is restored. */
    lane->fp_is_saved = -(uint64_t)((rule.fp_offset != 0) & (fp_slot >= sp));
    uint64_t return_offset = return_slot - lane->stack_start;
    uint64_t fp_offset = return_offset + ((fp_slot - return_slot) & lane->fp_is_saved);
    if (UNLIKELY((return_slot < sp) | (return_offset >= lane->stack_words_end) |
                 (fp_offset >= lane->stack_words_end)))
        return leave_copy(sites, lane, return_slot);
    lane->sp = cfa;
    lane->return_offset = return_offset;
    lane->fp_offset = fp_offset;
    __builtin_prefetch(lane->stack + return_offset);
    __builtin_prefetch(lane->stack + fp_offset);
    return true;
}

/* A leaf that has not saved the link register. Returns its caller, as take_long_rules() does. */
static const struct site_slot *return_by_link_register(struct sites *sites, struct lane *lane,
                                                       const struct site_slot *slot)
{
    const struct unwind_input *input = lane->input;
    if (slot->rule.kind != SHORT_FROM_SP || slot->rule.fp_offset ||
        !registers_get(&input->registers, input->arch->lr, &lane->pc) ||
        !enter_mapping(lane, (lane->pc &= lane->address_mask) - 1))
        return take_long_rules(sites, lane);
    *lane->next_site++ = slot->site;
    lane->sp += slot->rule.cfa_offset;
    return sites_find(sites, input->arch, lane->binary, lane->pc - 1 + lane->map_bias, true);
}

/* As apply_short_rule(), for any rule and whether or not there is room for the frame. */
static bool apply_any_rule(struct sites *sites, struct lane *lane, const struct site_slot *slot)
{
    while (slot) {
        if (lane->next_site == lane->sites_end) {
            store_count(lane);
            if (lane->out->sites.count == UNWIND_MAX_FRAMES)
                return finish(sites, lane, STOP_TOO_DEEP);
            load_count(lane);
        }
        if (slot->rule.kind == SHORT_ROOT) {
            *lane->next_site++ = slot->site;
            return finish(sites, lane, STOP_ROOT);
        }
        if (slot->rule.kind == SHORT_NONE)
            slot = take_long_rules(sites, lane);
        else if (!slot->rule.return_offset)
            slot = return_by_link_register(sites, lane, slot);
        else
            return apply_short_rule(sites, lane, slot->site, slot->rule);
    }
    return false;
}

static HOT bool apply_rule(struct sites *sites, struct lane *lane)
{
    const struct site_slot *slot = lane->slot;
    if (UNLIKELY(atomic_load_explicit(&slot->tag, memory_order_acquire) != lane->site_tag ||
                 slot->address != lane->site_address))
        slot = sites_find(sites, lane->input->arch, lane->binary, lane->site_address, true);
    struct short_rule rule = slot->rule;
    if (UNLIKELY(rule.kind >= SHORT_ROOT || lane->next_site == lane->sites_end))
        return apply_any_rule(sites, lane, slot);
    return apply_short_rule(sites, lane, slot->site, rule);
}

static HOT bool step_to_caller(struct sites *sites, const struct site_table *table,
                               struct lane *lane, size_t word_size)
{
    uint64_t pc = 0, saved_fp = 0;
    memcpy(&pc, lane->stack + lane->return_offset, word_size);
    memcpy(&saved_fp, lane->stack + lane->fp_offset, word_size);
    lane->fp = (saved_fp & lane->fp_is_saved) | (lane->fp & ~lane->fp_is_saved);
    return aim_at_caller(sites, table, lane, pc & lane->address_mask);
}

/* It is compiled once for each word size. */
static HOT void run_lanes(struct sites *sites, struct lane *lanes, size_t count, size_t word_size)
{
    while (count) {
        const struct site_table *table = sites_table(sites);
        for (size_t i = count; i-- > 0;)
            if (UNLIKELY(!step_to_caller(sites, table, &lanes[i], word_size)))
                lanes[i] = lanes[--count];
        for (size_t i = count; i-- > 0;)
            if (UNLIKELY(!apply_rule(sites, &lanes[i])))
                lanes[i] = lanes[--count];
    }
}

/* Fetch the rule of the leaf. */
static bool begin_lane(struct sites *sites, const struct unwind_input *input, struct unwound *out,
                       struct lane *lane)
{
    const struct arch *arch = input->arch;
    size_t size = input->stack.bytes.size;
    *lane = (struct lane){.pc = input->registers.values[arch->pc],
                          .sp = input->registers.values[arch->sp],
                          .stack = input->stack.bytes.bytes,
                          .stack_start = input->stack.start,
                          .stack_words_end = size - MIN(size, arch->word_size - 1U),
                          .address_mask = unwind_address_mask(input),
                          .input = input,
                          .out = out};
    out->sites.count = 0;
    load_count(lane);
    __builtin_prefetch(lane->stack);
    if (!registers_get(&input->registers, arch->fp, &lane->fp) || !enter_mapping(lane, lane->pc) ||
        (arch->is_new_thread && arch->is_new_thread(input)))
        return start_again_completely(sites, lane);
    const struct site_table *table = sites_table(sites);
    size_t at = site_hash(lane->pc + lane->map_bias, site_tag(arch, lane->binary, false));
    if (table)
        __builtin_prefetch(&table->slots[at & table->mask]);
    return true;
}

static bool apply_leaf_rule(struct sites *sites, struct lane *lane)
{
    return apply_any_rule(
        sites, lane,
        sites_find(sites, lane->input->arch, lane->binary, lane->pc + lane->map_bias, false));
}

static HOT void unwind_of_word_size(struct sites *sites, const struct unwind_input *inputs,
                                    struct unwound *const *outs, size_t count, size_t word_size)
{
    struct lane lanes[UNWIND_MAX_TOGETHER];
    size_t active = 0;
    for (size_t i = 0; i < count; i++)
        if (inputs[i].arch->word_size == word_size)
            active += begin_lane(sites, &inputs[i], outs[i], &lanes[active]);
    for (size_t i = active; i-- > 0;)
        if (!apply_leaf_rule(sites, &lanes[i]))
            lanes[i] = lanes[--active];
    run_lanes(sites, lanes, active, word_size);
}

void unwind_together(struct sites *sites, const struct unwind_input *inputs,
                     struct unwound *const *outs, size_t count)
{
    unwind_of_word_size(sites, inputs, outs, count, 8);
    unwind_of_word_size(sites, inputs, outs, count, 4);
}

void unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out)
{
    unwind_together(sites, input, &out, 1);
}

void unwind_completely(struct sites *sites, const struct unwind_input *input, struct unwound *out)
{
    struct walk walk = walk_begin(sites, input);
    out->sites.count = 0;
    while (walk_step(&walk, out))
        continue;
    walk_finish(sites, input->arch, walk.stop, out);
}
