/*
 * The fast path. It tracks three registers, and gives up on anything out of the ordinary.
 *
 * A frame is two loads that each wait for the other: the rule says where the return address is, and
 * that finds the next rule. Both mostly miss the cache. So stacks are walked side by side, each in
 * a lane, and what one lane needs next is fetched while the others take their steps.
 */
#include "unwind/walk.h"

enum { CACHE_LINE = 64, LINES_AHEAD = 2 };

struct lane {
    uint64_t pc, sp, fp;
    uint64_t return_slot, fp_slot; /* where the caller's are, or 0 if the lane has them */
    uint64_t site_address;
    uint32_t site_tag;
    uint64_t address_mask;
    const struct mapping *mapping; /* of the last frame */
    const struct unwind_input *input;
    struct unwound *out;
};

/* These end a lane, and return false as its steps then do. */
static bool finish(struct sites *sites, struct lane *lane, enum stop stop)
{
    walk_finish(sites, lane->input->arch, stop, lane->out);
    return false;
}

static bool start_again_completely(struct sites *sites, struct lane *lane)
{
    unwind_completely(sites, lane->input, lane->out);
    return false;
}

/* Work out the site of the pc, and fetch its rule. */
static inline bool aim_at_rule(struct sites *sites, struct lane *lane, bool is_call)
{
    uint64_t address = lane->pc - is_call;
    if (!mapping_holds(lane->mapping, address) &&
        !(lane->mapping = maps_find(lane->input->maps, address)))
        return start_again_completely(sites, lane);
    lane->site_address = address + lane->mapping->bias;
    lane->site_tag = site_tag(lane->input->arch, lane->mapping->binary, is_call);
    const struct site_table *table = sites_table(sites);
    if (LIKELY(table)) {
        const struct site_slot *slot =
            &table->slots[site_hash(lane->site_address, lane->site_tag) & table->mask];
        __builtin_prefetch(slot);
        __builtin_prefetch(slot + 1);
    }
    return true;
}

static bool has_short_rule(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    uint64_t address = walk->registers.values[arch->pc] - 1;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    return mapping && sites_find(walk->sites, arch, mapping->binary, address + mapping->bias, true)
                              ->rule.kind != SHORT_NONE;
}

/*
 * Most long rules are in leaves, or need no other registers, as in a function that realigns the
 * stack. One that does need a register which was not tracked fails, and we start again.
 */
static bool take_long_rules(struct sites *sites, struct lane *lane)
{
    const struct arch *arch = lane->input->arch;
    struct walk walk = walk_begin(sites, lane->input);
    bool has_all_registers = !lane->out->sites.count;
    if (!has_all_registers) {
        walk.registers.known = 0;
        registers_set(&walk.registers, arch->fp, lane->fp);
        walk_return(&walk, lane->pc, lane->sp);
    }
    /* A signal frame restores every register, and the frame that it interrupted may need them. */
    while (walk_step(&walk, lane->out)) {
        if (walk.is_interrupted || !has_short_rule(&walk))
            continue;
        if (!registers_get(&walk.registers, arch->fp, &lane->fp))
            return start_again_completely(sites, lane);
        lane->pc = walk.registers.values[arch->pc];
        lane->sp = walk.registers.values[arch->sp];
        lane->return_slot = lane->fp_slot = 0;
        return true;
    }
    bool is_sure = has_all_registers || walk.stop == STOP_ROOT || walk.stop == STOP_NO_BINARY;
    return is_sure ? finish(sites, lane, walk.stop) : start_again_completely(sites, lane);
}

/* Add the frame, and fetch the part of the stack that has its caller. */
static inline bool apply_rule(struct sites *sites, struct lane *lane)
{
    const struct unwind_input *input = lane->input;
    const struct site_slot *slot =
        site_table_find(sites_table(sites), lane->site_address, lane->site_tag);
    if (UNLIKELY(!slot))
        slot = sites_add(sites, input->arch, lane->mapping->binary, lane->site_address,
                         lane->out->sites.count);
    struct short_rule rule = slot->rule;
    if (UNLIKELY(rule.kind == SHORT_NONE))
        return take_long_rules(sites, lane);
    if (UNLIKELY(lane->out->sites.count == UNWIND_MAX_FRAMES))
        return finish(sites, lane, STOP_TOO_DEEP);
    vector_push(&lane->out->sites, slot->site);
    if (UNLIKELY(rule.kind == SHORT_ROOT))
        return finish(sites, lane, STOP_ROOT);

    uint64_t cfa = (rule.kind == SHORT_FROM_FP ? lane->fp : lane->sp) + rule.cfa_offset;
    uint64_t return_slot = cfa + rule.return_offset, fp_slot = cfa + rule.fp_offset;
    if (UNLIKELY(return_slot < lane->sp || !return_slot))
        return start_again_completely(sites, lane);
    /* In an epilogue the slot is below the stack pointer, and the register is restored. */
    lane->fp_slot = (rule.fp_offset != 0) & (fp_slot >= lane->sp) ? fp_slot : 0;
    lane->return_slot = return_slot;
    lane->sp = cfa;
    if (UNLIKELY(!rule.return_offset)) {
        lane->return_slot = 0;
        return registers_get(&input->registers, input->arch->lr, &lane->pc) ||
               start_again_completely(sites, lane);
    }
    uintptr_t bytes = (uintptr_t)input->stack.bytes.bytes + (return_slot - input->stack.start);
    __builtin_prefetch((const void *)(bytes + rule.fp_offset - rule.return_offset));
    for (size_t line = 0; line <= LINES_AHEAD; line++)
        __builtin_prefetch((const void *)(bytes + line * CACHE_LINE));
    return true;
}

static inline bool read_word(const struct unwind_input *input, uint64_t address, uint64_t *value)
{
    return LIKELY(input->arch->word_size == 8) ? stack_copy_read(&input->stack, address, 8, value)
                                               : stack_copy_read(&input->stack, address, 4, value);
}

static inline bool step_to_caller(struct sites *sites, struct lane *lane)
{
    const struct unwind_input *input = lane->input;
    if (LIKELY(lane->return_slot) && !read_word(input, lane->return_slot, &lane->pc))
        return finish(sites, lane, STOP_COPY_ENDED);
    /* Half of all frames save it, so the choice is made without a branch. */
    uint64_t saved_fp = 0, slot = lane->fp_slot ? lane->fp_slot : lane->return_slot;
    if (UNLIKELY(!read_word(input, slot, &saved_fp)) && lane->fp_slot)
        return start_again_completely(sites, lane);
    uint64_t is_saved = -(uint64_t)(lane->fp_slot != 0);
    lane->fp = (saved_fp & is_saved) | (lane->fp & ~is_saved);
    lane->pc &= lane->address_mask;
    return aim_at_rule(sites, lane, true);
}

static bool begin_lane(struct sites *sites, const struct unwind_input *input, struct unwound *out,
                       struct lane *lane)
{
    static const struct mapping none;
    const struct arch *arch = input->arch;
    *lane = (struct lane){.pc = input->registers.values[arch->pc],
                          .sp = input->registers.values[arch->sp],
                          .address_mask = unwind_address_mask(input),
                          .mapping = &none,
                          .input = input,
                          .out = out};
    out->sites.count = 0;
    __builtin_prefetch(input->stack.bytes.bytes);
    if (!registers_get(&input->registers, arch->fp, &lane->fp) ||
        (arch->is_new_thread && arch->is_new_thread(input)))
        return start_again_completely(sites, lane);
    return aim_at_rule(sites, lane, false);
}

void unwind_together(struct sites *sites, const struct unwind_input *inputs,
                     struct unwound *const *outs, size_t count)
{
    struct lane lanes[UNWIND_MAX_TOGETHER];
    size_t active = 0;
    for (size_t i = 0; i < count; i++)
        active += begin_lane(sites, &inputs[i], outs[i], &lanes[active]);
    while (active) {
        for (size_t i = active; i-- > 0;)
            if (UNLIKELY(!apply_rule(sites, &lanes[i])))
                lanes[i] = lanes[--active];
        for (size_t i = active; i-- > 0;)
            if (UNLIKELY(!step_to_caller(sites, &lanes[i])))
                lanes[i] = lanes[--active];
    }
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
