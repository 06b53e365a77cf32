#include "unwind/walk.h"

#include "unwind/art_code.h"
#include "unwind/expression.h"
#include "unwind/go_chain.h"
#include "unwind/other_stack.h"

/* With the registers of AMX or SVE it is about 14 KB. */
enum { MAX_SIGNAL_FRAME = 16384 };

struct walk walk_begin(struct sites *sites, const struct unwind_input *input)
{
    return (struct walk){.sites = sites,
                         .input = input,
                         .registers = input->registers,
                         .address_mask = unwind_address_mask(input),
                         .is_interrupted = true};
}

bool walk_read(const struct walk *walk, uint64_t address, uint64_t *value)
{
    return stack_copy_read(&walk->input->stack, address, walk->input->arch->word_size, value);
}

void walk_return(struct walk *walk, uint64_t pc, uint64_t sp)
{
    registers_set(&walk->registers, walk->input->arch->pc, pc & walk->address_mask);
    registers_set(&walk->registers, walk->input->arch->sp, sp);
    walk->is_interrupted = false;
}

static bool fail(struct walk *walk, enum stop stop)
{
    walk->stop = stop;
    return false;
}

static bool evaluate(struct walk *walk, const struct cfi_rule *rule, const uint64_t *cfa,
                     uint64_t *value)
{
    struct expression_context context = {.registers = &walk->registers,
                                         .stack = &walk->input->stack,
                                         .word_size = walk->input->arch->word_size};
    enum expression_result result =
        expression_evaluate(&context, (struct span){rule->expression, rule->offset}, cfa, value);
    return result == EXPRESSION_OK ||
           fail(walk, result == EXPRESSION_OUTSIDE_COPY ? STOP_COPY_ENDED : STOP_BAD_UNWIND_INFO);
}

/* The value of a rule, or for the rules that name a place in memory, its address. */
static bool apply(struct walk *walk, const struct cfi_rule *rule, const uint64_t *cfa,
                  uint64_t *value)
{
    if (rule->how == CFI_AT_EXPRESSION || rule->how == CFI_IS_EXPRESSION)
        return evaluate(walk, rule, cfa, value);
    if (cfa && (rule->how == CFI_AT_OFFSET || rule->how == CFI_IS_OFFSET))
        *value = *cfa;
    else if (rule->how != CFI_IN_REGISTER || !registers_get(&walk->registers, rule->base, value))
        return fail(walk, STOP_BAD_UNWIND_INFO);
    *value += rule->offset;
    return true;
}

static bool recover(struct walk *walk, const struct cfi_row *row, unsigned number, uint64_t cfa,
                    uint64_t *value)
{
    const struct arch *arch = walk->input->arch;
    const struct cfi_rule *rule = &row->registers[number];
    uint64_t address;
    if (rule->how == CFI_SAME && arch->lr && number == arch->lr)
        return registers_get(&walk->registers, number, value) || fail(walk, STOP_BAD_UNWIND_INFO);
    if (rule->how != CFI_AT_OFFSET && rule->how != CFI_AT_EXPRESSION)
        return apply(walk, rule, &cfa, value);
    if (!apply(walk, rule, &cfa, &address))
        return false;
    /*
     * Compilers do not note the pops of an epilogue. A slot that is outside the frame by now has
     * been restored: below it usually, above it where the rule depends on the register itself.
     */
    uint64_t sp = walk->registers.values[arch->sp];
    bool is_below = address < sp;
    bool is_above = rule->how == CFI_AT_EXPRESSION && !row->is_signal_frame && address >= cfa;
    if (is_below && number == row->return_register && other_stack_holds(walk->input, sp, address))
        return fail(walk, STOP_STACK_SWITCH);
    if (number != arch->pc && (is_below || is_above))
        return registers_get(&walk->registers, number, value) || fail(walk, STOP_BAD_UNWIND_INFO);
    return (!is_below && walk_read(walk, address, value)) ||
           fail(walk, other_stack_stop(walk->input, sp, address));
}

static bool find_cfa(struct walk *walk, const struct cfi_rule *rule, uint64_t *cfa)
{
    const struct arch *arch = walk->input->arch;
    return apply(walk, rule, NULL, cfa) || (walk->stop == STOP_COPY_ENDED && arch->find_lost_cfa &&
                                            arch->find_lost_cfa(walk, rule, cfa));
}

bool walk_by_row(struct walk *walk, const struct cfi_row *row)
{
    const struct arch *arch = walk->input->arch;
    if (row->registers[row->return_register].how == CFI_UNDEFINED)
        return fail(walk, STOP_ROOT);
    uint64_t cfa, pc, sp = walk->registers.values[arch->sp];
    if (!find_cfa(walk, &row->cfa, &cfa) || !recover(walk, row, row->return_register, cfa, &pc))
        return false;

    struct registers caller = walk->registers;
    registers_set(&caller, arch->sp, cfa);
    for (unsigned number = 0; number < CFI_REGISTERS; number++) {
        uint64_t value;
        if (row->registers[number].how == CFI_SAME || number == row->return_register)
            continue;
        if (recover(walk, row, number, cfa, &value))
            registers_set(&caller, number, value);
        else if (number == arch->sp)
            return false;
        else
            registers_forget(&caller, number);
    }
    /* Only code that was interrupted, in vfork or longjmp say, can have no frame of its own. */
    if (caller.values[arch->sp] <= sp && !row->is_signal_frame && !walk->is_interrupted)
        return fail(walk, STOP_BAD_UNWIND_INFO);
    /* A call overwrites the link register. A signal does not. */
    if (arch->lr && !row->is_signal_frame)
        registers_forget(&caller, arch->lr);
    /* musl's entry code clears both registers, and jumps where others call. */
    uint64_t fp;
    if (arch->lr && !pc && !row->is_signal_frame && registers_get(&caller, arch->fp, &fp) && !fp &&
        arch->word_size == 8)
        return fail(walk, STOP_ROOT);
    walk->has_left_signal_stack =
        row->is_signal_frame && caller.values[arch->sp] - sp > MAX_SIGNAL_FRAME;
    walk->registers = caller;
    walk_return(walk, pc, caller.values[arch->sp]);
    walk->is_interrupted = row->is_signal_frame;
    return true;
}

/* By chance, the copy of a signal stack can reach the stack that was interrupted. */
static bool is_on_another_stack(const struct walk *walk)
{
    const struct stack_copy *stack = &walk->input->stack;
    uint64_t sp = walk->registers.values[walk->input->arch->sp];
    return walk->is_interrupted && walk->has_left_signal_stack &&
           sp - stack->start >= stack->bytes.size;
}

static bool is_after_call(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    uint64_t address = walk->registers.values[arch->pc] - 1;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    if (!mapping)
        return false;
    const struct site_slot *slot =
        sites_find(walk->sites, arch, mapping->binary, address + mapping->bias, true);
    return sites_could_be_caller(walk->sites, arch, slot->site);
}

/* No table vouches for such a row, so it counts only if it leads to a return address. */
static bool walk_by_derived_row(struct walk *walk, const struct cfi_row *row)
{
    const struct arch *arch = walk->input->arch;
    struct walk caller = *walk;
    if (!walk_by_row(&caller, row))
        return fail(walk, caller.stop == STOP_BAD_UNWIND_INFO ? STOP_NO_UNWIND_INFO : caller.stop);
    if (is_after_call(&caller)) {
        *walk = caller;
        return true;
    }
    uint64_t pc = caller.registers.values[arch->pc];
    const struct mapping *mapping = maps_find(walk->input->maps, pc);
    const struct image *image = mapping ? binary_image(mapping->binary) : NULL;
    bool is_last = image && arch->ends_coroutine && arch->ends_coroutine(image, pc + mapping->bias);
    return fail(walk, is_last ? STOP_STACK_SWITCH : STOP_NO_UNWIND_INFO);
}

/* /proc shows no frame pointer, and until a callee has saved it neither does the stack. */
static bool recover_cfa_register(struct walk *walk, const struct cfi_row *row, site_id id)
{
    uint64_t known;
    if (row->cfa.how != CFI_IN_REGISTER || registers_get(&walk->registers, row->cfa.base, &known) ||
        row->cfa.base != walk->input->arch->fp)
        return false;
    uint32_t size = sites_frame_size(walk->sites, id);
    if (size)
        registers_set(&walk->registers, row->cfa.base,
                      walk->registers.values[walk->input->arch->sp] + size - row->cfa.offset);
    return size;
}

static bool is_at_unreadable_word(const struct walk *walk)
{
    const struct arch *arch = walk->input->arch;
    uint64_t word = 0;
    memset(&word, STACK_UNREADABLE_BYTE, arch->word_size);
    return !walk->is_interrupted && walk->registers.values[arch->pc] == (word & walk->address_mask);
}

/* ART keeps no frame pointer. The register may be a native caller's still, and skip all between. */
static bool is_arts_code(const struct binary *binary)
{
    return art_code_is_jit_cache(binary) || art_code_is_oat(binary);
}

bool walk_step(struct walk *walk, struct unwound *out)
{
    const struct arch *arch = walk->input->arch;
    /* A return address can be the first byte of another function. */
    uint64_t address = walk->registers.values[arch->pc] - !walk->is_interrupted;
    const struct mapping *mapping = maps_find(walk->input->maps, address);
    /* ARM's signal page can begin with the code that a handler returns to. */
    if (!mapping && arch->machine == EM_ARM && !walk->is_interrupted)
        mapping = maps_find(walk->input->maps, ++address);
    if (!mapping)
        return fail(walk, is_at_unreadable_word(walk) ? STOP_COPY_ENDED : STOP_NO_MAPPING);
    if (out->sites.count == UNWIND_MAX_FRAMES)
        return fail(walk, STOP_TOO_DEEP);
    site_id id = sites_find(walk->sites, arch, mapping->binary, address + mapping->bias,
                            !walk->is_interrupted)
                     ->site;
    vector_push(&out->sites, id);
    if (is_on_another_stack(walk))
        return fail(walk, STOP_STACK_SWITCH);
    if (out->sites.count == 1 && walk->is_interrupted && arch->is_new_thread &&
        arch->is_new_thread(walk->input))
        return fail(walk, STOP_ROOT);

    const struct cfi_row *row = sites_row(walk->sites, arch, id);
    const struct site *site = sites_get(walk->sites, id);
    if (site->stop == STOP_STACK_SWITCH)
        return (row && walk_by_derived_row(walk, row)) ||
               fail(walk, go_chain_follow(walk->sites, walk->input, out));
    if (row)
        return recover_cfa_register(walk, row, id) || row->is_derived
                   ? walk_by_derived_row(walk, row)
                   : walk_by_row(walk, row);
    /* A row that was there is gone if the file has been overwritten. */
    walk->stop = site->has_row ? STOP_NO_BINARY : site->stop;
    return walk->stop == STOP_NO_UNWIND_INFO && !is_arts_code(site->binary) &&
           arch->step_without_tables(walk, site);
}

static bool is_coroutine_end(const struct arch *arch, const struct site *site)
{
    return arch->ends_coroutine && binary_image(site->binary) &&
           arch->ends_coroutine(binary_image(site->binary), site->address + 1);
}

/* A switch of stacks looks like any of these, by where the two stacks happen to lie. */
static bool could_hide_switch(enum stop stop)
{
    return stop == STOP_COPY_ENDED || stop == STOP_NO_MAPPING || stop == STOP_BAD_UNWIND_INFO ||
           stop == STOP_NO_UNWIND_INFO;
}

/* Wrong tables can turn a function pointer into a frame, but do not lead on to the root. */
void walk_finish(struct sites *sites, const struct arch *arch, enum stop stop, struct unwound *out)
{
    out->stop = stop;
    if (stop == STOP_ROOT)
        return;
    for (size_t i = 1; i < out->sites.count; i++) {
        site_id id = out->sites.items[i];
        if (!sites_could_be_caller(sites, arch, id)) {
            out->sites.count = i;
            out->stop = is_coroutine_end(arch, sites_get(sites, id)) ? STOP_STACK_SWITCH
                                                                     : STOP_BAD_UNWIND_INFO;
        }
    }
    if (could_hide_switch(out->stop) && other_stack_is_entered(sites, arch, out))
        out->stop = STOP_STACK_SWITCH;
}
