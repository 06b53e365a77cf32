#include "runtime/jvm_cpu.h"

#include "unwind/arch/aarch64_decoder.h"

enum { X3 = 3, X12 = 12, X13, X19 = 19, X20, X22 = 22, X28 = 28, FP, LR, SP, FIRST_WITH_X19 = 20 };
/* Stands for a stack pointer that was computed, so that what is stored by it can be found again. */
enum { FAR_BELOW = -(1 << 24) };

static uint8_t sender_sp_register(unsigned version)
{
    return version >= FIRST_WITH_X19 ? X19 : X13;
}

static uint32_t word_at(const struct stack_copy *code, uint64_t pc)
{
    uint64_t word;
    return stack_copy_read(code, pc, 4, &word) ? word : 0;
}

static bool follows_call(const struct stack_copy *code, uint64_t pc)
{
    uint32_t word = word_at(code, pc - 4);
    return word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000; /* bl, blr */
}

static struct jvm_path begin(struct jvm_search *search, uint64_t pc)
{
    search->arch = arch_aarch64;
    search->arch.preserved = UINT64_MAX;
    return (struct jvm_path){.pc = pc, .aarch64 = effects_none(&search->arch)};
}

static struct jvm_flow call(struct effects *effects)
{
    for (unsigned number = 0; number < X19; number++)
        effects_forget(effects, number);
    effects_forget(effects, LR);
    return (struct jvm_flow){.kind = JVM_FLOW_CALL};
}

static struct jvm_flow jump_through_register(struct jvm_search *search, struct jvm_path *path,
                                             uint32_t word)
{
    unsigned operation = bits(word, 23, 21), target = bits(word, 9, 5);
    if (operation == 1)
        return call(&path->aarch64);
    if (target == LR)
        return (struct jvm_flow){.kind = JVM_FLOW_RETURN};
    /* In a large code cache, a jump to a stub is: adrp; add; br. */
    bool is_far = (word_at(&search->code, path->pc - 12) & 0x9f00001f) == (0x90000000 | target) &&
                  word_at(&search->code, path->pc - 8) >> 24 == 0x91;
    return (struct jvm_flow){.kind = is_far ? JVM_FLOW_JUMP : JVM_FLOW_JUMP_INDIRECT};
}

static struct jvm_flow step(struct jvm_search *search, struct jvm_path *path)
{
    struct effects *effects = &path->aarch64;
    uint64_t here = path->pc;
    uint32_t word = word_at(&search->code, here);
    path->pc += 4;
    if ((word & 0xfe000000) == 0xd6000000)
        return jump_through_register(search, path, word);
    struct flow flow = aarch64_apply(effects, word, here);
    /* The interpreter aligns its caller's sp, which changes nothing if that caller is compiled. */
    if (word == 0x927cee9f) /* and sp, x20, #-16 */
        effects->registers[SP] = effects->registers[X20];
    if (effects->registers[SP].kind == VALUE_UNKNOWN)
        effects->registers[SP] = (struct value){.kind = VALUE_SUM, .base = SP, .offset = FAR_BELOW};
    switch (flow.kind) {
    case FLOW_NEXT: {
        bool is_frame_load = (word & 0xfff00fe0) == 0xf85003a0; /* ldur xN, [x29, #-M] */
        return (struct jvm_flow){.kind = is_frame_load ? JVM_FLOW_FRAME_LOAD : JVM_FLOW_NEXT};
    }
    case FLOW_BRANCH:
        return (struct jvm_flow){.kind = JVM_FLOW_BRANCH, .target = flow.target};
    case FLOW_JUMP:
        return (struct jvm_flow){.kind = JVM_FLOW_JUMP, .target = flow.target};
    case FLOW_CALL:
        return call(effects);
    default:
        return (struct jvm_flow){.kind = JVM_FLOW_LOST};
    }
}

static struct jvm_term term_of(struct value value)
{
    if ((value.kind != VALUE_SUM && value.kind != VALUE_LOADED) ||
        (value.base == SP && value.offset < FAR_BELOW / 2))
        return (struct jvm_term){0};
    return value.kind == VALUE_SUM ? jvm_term_sum(value.base, value.offset)
                                   : jvm_term_loaded(value.base, value.offset);
}

static struct jvm_term sum(const struct jvm_path *path, unsigned number, int64_t offset)
{
    return term_of(value_plus(path->aarch64.registers[number], offset));
}

static struct jvm_term load(const struct jvm_search *search, const struct jvm_path *path,
                            unsigned number, int64_t offset)
{
    (void)search;
    struct effects after = path->aarch64;
    effects_transfer(&after, true, 0, value_plus(after.registers[number], offset));
    return term_of(after.registers[0]);
}

const struct jvm_cpu jvm_aarch64 = {
    .thread_register = X28,
    .method_register = X12,
    .bcp_register = X22,
    .thrower_register = X3,
    .bcp_slot = -9,
    .sender_sp_register = sender_sp_register,
    .follows_call = follows_call,
    .begin = begin,
    .step = step,
    .sum = sum,
    .load = load,
};
