/* The fast path. It tracks three registers, and gives up on anything out of the ordinary. */
#include "unwind/walk.h"

enum { CACHE_LINE = 64, INNER_FRAMES_BYTES = 2048 };

enum outcome {
    AT_ROOT,
    AT_END_OF_COPY,
    AT_LONG_RULE, /* the walk stands at a frame that has no short rule */
    AT_A_LOSS,
};

static void move_walk(struct walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
    walk->registers.known = 0;
    registers_set(&walk->registers, walk->input->arch->fp, fp);
    walk_return(walk, pc, sp);
}

static inline bool is_site_at(const struct site_slot *slot, const struct mapping *mapping,
                              uint64_t address, bool is_call)
{
    return slot->address == address + mapping->bias && mapping_holds(mapping, address) &&
           slot->binary_and_kind == site_binary_and_kind(mapping->binary, is_call);
}

/* From the frame of @p walk on. It is compiled once for each kind of CPU. */
static inline __attribute__((always_inline)) enum outcome
walk_by_short_rules(struct walk *walk, size_t word_size, bool has_lr, struct unwound *out)
{
    const struct arch *arch = walk->input->arch;
    const struct stack_copy stack = walk->input->stack;
    const uint64_t mask = has_lr ? walk->address_mask : UINT64_MAX;
    struct sites *sites = walk->sites;
    struct recent_slot *all_recent = sites->recent;
    uint64_t pc = walk->registers.values[arch->pc], sp = walk->registers.values[arch->sp], fp;
    const struct mapping *mappings = walk->input->maps->sorted.items, *mapping = mappings;
    const size_t mapping_count = walk->input->maps->sorted.count;
    if (!mapping_count || !registers_get(&walk->registers, arch->fp, &fp))
        return AT_A_LOSS;
    bool is_call = !walk->is_interrupted;
    for (size_t count = out->count; count < UNWIND_MOST_FRAMES; is_call = true) {
        uint64_t address = pc - is_call;
        /*
         * Outer frames stay put, so the stack pointer mostly finds the rule, and the return address
         * only confirms it. The CPU can then run ahead, and loads from the stack overlap.
         */
        struct recent_slot *recent = &all_recent[sp / STACK_ALIGNMENT % RECENT_SLOTS];
        const struct site_slot *slot = &recent->slot;
        if (LIKELY(recent->mapping < mapping_count &&
                   is_site_at(slot, &mappings[recent->mapping], address, is_call))) {
            mapping = &mappings[recent->mapping];
        } else {
            if (!mapping_holds(mapping, address) &&
                !(mapping = maps_find(walk->input->maps, address)))
                return AT_A_LOSS;
            slot = sites_find(sites, arch, mapping->binary, address + mapping->bias, is_call);
            *recent = (struct recent_slot){*slot, mapping - mappings};
        }
        struct short_rule rule = slot->rule;
        out->sites[count++] = slot->site;
        if (UNLIKELY(rule.kind >= SHORT_ROOT)) {
            if (rule.kind == SHORT_NONE && --count > out->count)
                move_walk(walk, pc, sp, fp);
            out->count = count;
            return rule.kind == SHORT_ROOT ? AT_ROOT : AT_LONG_RULE;
        }

        uint64_t cfa = (rule.kind == SHORT_FROM_FP ? fp : sp) + rule.cfa_offset;
        if (UNLIKELY(cfa + rule.return_offset < sp))
            return AT_A_LOSS;
        if (has_lr && !rule.return_offset) {
            if (!registers_get(&walk->registers, arch->lr, &pc))
                return AT_A_LOSS;
        } else if (!stack_copy_read(&stack, cfa + rule.return_offset, word_size, &pc)) {
            out->count = count;
            return AT_END_OF_COPY;
        }
        /* In an epilogue the slot is below the stack pointer, and the register is restored. */
        uint64_t fp_slot = cfa + rule.fp_offset;
        if (rule.fp_offset && fp_slot >= sp && !stack_copy_read(&stack, fp_slot, word_size, &fp))
            return AT_A_LOSS;
        pc &= mask;
        sp = cfa;
    }
    return AT_A_LOSS;
}

static enum outcome walk_quickly(struct walk *walk, struct unwound *out)
{
    const struct arch *arch = walk->input->arch;
    if (arch->word_size == 8)
        return arch->lr ? walk_by_short_rules(walk, 8, true, out)
                        : walk_by_short_rules(walk, 8, false, out);
    return arch->lr ? walk_by_short_rules(walk, 4, true, out)
                    : walk_by_short_rules(walk, 4, false, out);
}

/* A signal frame restores every register, and the frame that it interrupted may need them all. */
static bool step_over_long_rule(struct walk *walk, struct unwound *out)
{
    while (walk_step(walk, out))
        if (!walk->is_interrupted)
            return true;
    return false;
}

/* A thread's inner frames are new, so nothing foretells where they are read. */
static void prefetch_inner_frames(const struct stack_copy *stack)
{
    for (size_t offset = 0; offset < MIN(stack->bytes.size, INNER_FRAMES_BYTES);
         offset += CACHE_LINE)
        __builtin_prefetch(stack->bytes.bytes + offset);
}

enum stop unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out)
{
    if (input->arch->is_new_thread && input->arch->is_new_thread(input))
        return unwind_completely(sites, input, out);
    if (UNLIKELY(!sites->recent))
        sites->recent = memory_new(RECENT_SLOTS, sizeof *sites->recent);
    prefetch_inner_frames(&input->stack);
    struct walk walk = walk_begin(sites, input);
    out->count = 0;
    enum outcome outcome = walk_quickly(&walk, out);
    if (outcome == AT_END_OF_COPY)
        return walk_check(&walk, STOP_COPY_ENDED, out);
    /*
     * Most long rules are in leaves, or need no other registers, as in a function that realigns
     * the stack. One that does need a register which was not tracked fails, and we start again.
     */
    while (outcome == AT_LONG_RULE && step_over_long_rule(&walk, out))
        outcome = walk_quickly(&walk, out);
    return outcome == AT_ROOT ? STOP_ROOT : unwind_completely(sites, input, out);
}

enum stop unwind_completely(struct sites *sites, const struct unwind_input *input,
                            struct unwound *out)
{
    struct walk walk = walk_begin(sites, input);
    out->count = 0;
    while (walk_step(&walk, out))
        continue;
    return walk_check(&walk, walk.stop, out);
}
