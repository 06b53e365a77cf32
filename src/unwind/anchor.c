#include "unwind/anchor.h"

#include "unwind/walk.h"

struct anchor {
    uint64_t address; /* 0 for none */
    bool is_return_address;
};

static const struct cfi_row *find_row(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    bool is_call = !walk->is_interrupted;
    uint64_t address = walk->registers.values[arch->pc] - is_call;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    if (!mapping)
        return NULL;
    const struct site_slot *slot =
        sites_find(walk->sites, arch, mapping->binary, address + mapping->bias, is_call);
    return sites_row(walk->sites, arch, slot->site);
}

/*
 * It is where the function saved the frame pointer, which its callers may need, or else the last
 * register that it pushed, or else its return address. It may lie beyond the sample's copy.
 */
static struct anchor find_anchor(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    const struct cfi_row *row = find_row(walk);
    uint64_t base;
    if (!row || row->is_signal_frame || row->cfa.how != CFI_IN_REGISTER ||
        !registers_get(&walk->registers, row->cfa.base, &base) ||
        row->registers[row->return_register].how != CFI_AT_OFFSET)
        return (struct anchor){0};
    const struct cfi_rule *rule = &row->registers[row->return_register];
    for (const struct cfi_rule *saved = row->registers; saved < row->registers + CFI_REGISTERS;
         saved++)
        if (saved->how == CFI_AT_OFFSET && saved->offset < rule->offset)
            rule = saved;
    if (row->registers[arch->fp].how == CFI_AT_OFFSET)
        rule = &row->registers[arch->fp];
    uint64_t address = base + row->cfa.offset + rule->offset;
    /* Below the stack pointer it is popped. At it, the trap for its write may be yet to come. */
    if (address <= walk->registers.values[arch->sp] - !walk->is_interrupted)
        return (struct anchor){0};
    return (struct anchor){.address = address,
                           .is_return_address = rule == &row->registers[row->return_register]};
}

/*
 * The kernel writes the return address of a signal handler, which no watchpoint of a user sees. So
 * a return address counts only if the sample shows it to lead into an ordinary function.
 */
static bool is_written_by_thread(const struct walk *walk, struct anchor anchor)
{
    if (!anchor.is_return_address)
        return true;
    struct walk caller = *walk;
    if (!walk_by_row(&caller, find_row(walk)))
        return false;
    const struct cfi_row *row = find_row(&caller);
    return row && !row->is_signal_frame;
}

uint64_t anchor_choose(struct sites *sites, const struct unwind_input *input)
{
    SCOPED(unwound) struct unwound frames = {0};
    struct walk walk = walk_begin(sites, input);
    uint64_t chosen = 0;
    do {
        struct anchor anchor = find_anchor(&walk);
        if (anchor.address && is_written_by_thread(&walk, anchor))
            chosen = anchor.address;
    } while (walk_step(&walk, &frames));
    return chosen;
}

uint64_t anchor_of_leaf(struct sites *sites, const struct unwind_input *input)
{
    struct walk walk = walk_begin(sites, input);
    return find_anchor(&walk).address;
}

bool anchor_unwind(struct sites *sites, const struct unwind_input *input,
                   const struct stack_copy *outer, struct unwound *out)
{
    SCOPED(unwound) struct unwound frames = {0};
    struct walk walk = walk_begin(sites, input);
    struct anchor anchor;
    while ((anchor = find_anchor(&walk)).address != outer->start)
        if (walk.registers.values[input->arch->sp] > outer->start || !walk_step(&walk, &frames))
            return false;
    if (!is_written_by_thread(&walk, anchor))
        return false;

    struct unwind_input beyond = *input;
    beyond.stack = *outer;
    walk.input = &beyond;
    while (walk_step(&walk, &frames))
        continue;
    /* A stack that ends otherwise may be a coroutine's, which other threads can run unwatched. */
    if (walk.stop != STOP_ROOT)
        return false;
    unwound_deinit(out);
    *out = (struct unwound){.sites = frames.sites, .stop = STOP_ROOT};
    frames = (struct unwound){0};
    return true;
}
