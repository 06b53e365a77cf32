/* The fast path. It tracks three registers, and gives up on anything out of the ordinary. */
#include "unwind/walk.h"

/* From the frame of @p walk on. False where the complete path must take over. */
static inline __attribute__((always_inline)) bool
walk_by_short_rules(const struct walk *walk, size_t word_size, struct unwound *out, enum stop *stop)
{
    const struct arch *arch = walk->input->arch;
    const struct stack_copy stack = walk->input->stack;
    struct sites *sites = walk->sites;
    uint64_t pc = walk->registers.values[arch->pc], sp = walk->registers.values[arch->sp], fp;
    if (!registers_get(&walk->registers, arch->fp, &fp))
        return false;
    struct mapping mapping = {0};
    bool is_call = !walk->is_interrupted;
    for (size_t count = out->count; count < UNWIND_MOST_FRAMES; is_call = true) {
        uint64_t address = pc - is_call;
        if (address - mapping.start >= mapping.end - mapping.start) {
            const struct mapping *found = maps_find(walk->input->maps, address);
            if (!found)
                return false;
            mapping = *found;
        }
        const struct site_slot *slot =
            sites_find(sites, arch, mapping.binary, address + mapping.bias, is_call);
        struct short_rule rule = slot->rule;
        out->sites[count++] = slot->site;
        if (UNLIKELY(rule.kind >= SHORT_ROOT)) {
            out->count = count;
            *stop = STOP_ROOT;
            return rule.kind == SHORT_ROOT;
        }

        uint64_t cfa = (rule.kind == SHORT_FROM_FP ? fp : sp) + rule.cfa_offset;
        if (UNLIKELY(cfa + rule.return_offset < sp))
            return false;
        if (!stack_copy_read(&stack, cfa + rule.return_offset, word_size, &pc)) {
            out->count = count;
            *stop = STOP_COPY_ENDED;
            return true;
        }
        /* In an epilogue the slot is below the stack pointer, and the register is restored. */
        uint64_t fp_slot = cfa + rule.fp_offset;
        if (rule.fp_offset && fp_slot >= sp && !stack_copy_read(&stack, fp_slot, word_size, &fp))
            return false;
        sp = cfa;
    }
    return false;
}

static bool walk_quickly(const struct walk *walk, struct unwound *out, enum stop *stop)
{
    return walk->input->arch->word_size == 8 ? walk_by_short_rules(walk, 8, out, stop)
                                             : walk_by_short_rules(walk, 4, out, stop);
}

enum stop unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out)
{
    struct walk walk = walk_begin(sites, input);
    enum stop stop;
    out->count = 0;
    if (walk_quickly(&walk, out, &stop))
        return stop;

    /* Most odd rules are in leaves: PLT stubs and assembly. Their callers are ordinary. */
    if (out->count == 1) {
        out->count = 0;
        if (walk_step(&walk, out) && !walk.is_interrupted && walk_quickly(&walk, out, &stop) &&
            stop == STOP_ROOT)
            return stop;
    }
    return unwind_completely(sites, input, out);
}

enum stop unwind_completely(struct sites *sites, const struct unwind_input *input,
                            struct unwound *out)
{
    struct walk walk = walk_begin(sites, input);
    out->count = 0;
    return walk_finish(&walk, out);
}
