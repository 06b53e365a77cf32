#include "runtime/jvm_cpu.h"

enum { R13 = R12 + 1, LONGEST_CALL = 8 };

static uint8_t sender_sp_register(unsigned version)
{
    (void)version;
    return R13;
}

static bool decode(const struct stack_copy *code, uint64_t pc, struct x86_instruction *out)
{
    return x86_decode(span_from(code->bytes, pc - code->start), pc, out);
}

static bool follows_call(const struct stack_copy *code, uint64_t pc)
{
    struct x86_instruction call;
    for (unsigned length = 2; length <= LONGEST_CALL; length++)
        if (decode(code, pc - length, &call) && call.flow == X86_CALL && call.length == length)
            return true;
    return false;
}

static struct jvm_path begin(struct jvm_search *search, uint64_t pc)
{
    (void)search;
    return (struct jvm_path){.pc = pc, .x86_64 = x86_state_at_start()};
}

static struct jvm_flow indirect_jump(const struct stack_copy *code, uint64_t end, size_t length)
{
    static const uint8_t low_registers[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    const uint8_t *bytes = code->bytes.bytes + (end - length - code->start);
    struct jvm_flow flow = {.kind = JVM_FLOW_JUMP_INDIRECT};
    if (length == 2 && bytes[1] >= 0xe0)
        flow.through = low_registers[bytes[1] & 7] + 1;
    else if (length == 3 && bytes[0] == 0x41 && bytes[2] >= 0xe0)
        flow.through = R8 + (bytes[2] & 7) + 1;
    return flow;
}

static struct jvm_flow step(struct jvm_search *search, struct jvm_path *path)
{
    struct x86_instruction next;
    if (!decode(&search->code, path->pc, &next))
        return (struct jvm_flow){.kind = JVM_FLOW_LOST};
    path->pc += next.length;
    x86_state_apply(&path->x86_64, &search->x86_memory, &next);
    switch (next.flow) {
    case X86_NEXT: {
        bool is_frame_load = next.operation == X86_LOAD && next.base == RBP && next.offset < 0;
        return (struct jvm_flow){.kind = is_frame_load ? JVM_FLOW_FRAME_LOAD : JVM_FLOW_NEXT};
    }
    case X86_BRANCH:
        return (struct jvm_flow){.kind = JVM_FLOW_BRANCH, .target = next.target};
    case X86_JUMP:
    case X86_JUMP_BY_SLOT:
        return (struct jvm_flow){.kind = JVM_FLOW_JUMP, .target = next.target};
    case X86_CALL:
        for (unsigned number = 0; number < RIP; number++)
            if (number != RSP && !x86_is_callee_saved(number))
                x86_state_forget(&path->x86_64, &search->x86_memory, number);
        return (struct jvm_flow){.kind = JVM_FLOW_CALL};
    case X86_RETURN:
        return (struct jvm_flow){.kind = JVM_FLOW_RETURN};
    case X86_JUMP_INDIRECT:
        return indirect_jump(&search->code, path->pc, next.length);
    }
    return (struct jvm_flow){.kind = JVM_FLOW_LOST};
}

static struct jvm_term term_of(struct x86_value value)
{
    if (value.origin >= X86_UNKNOWN)
        return (struct jvm_term){0};
    struct jvm_term term = {.is_known = true, .base = value.origin, .loads = value.loads};
    _Static_assert(sizeof term.offsets == sizeof value.offsets, "both follow as many loads");
    memcpy(term.offsets, value.offsets, sizeof term.offsets);
    return term;
}

static struct jvm_term sum(const struct jvm_path *path, unsigned number, int64_t offset)
{
    return term_of(x86_value_plus(path->x86_64.registers[number], offset));
}

static struct jvm_term load(const struct jvm_search *search, const struct jvm_path *path,
                            unsigned number, int64_t offset)
{
    struct x86_value address = x86_value_plus(path->x86_64.registers[number], offset);
    return term_of(x86_state_load(&path->x86_64, &search->x86_memory, address));
}

const struct jvm_cpu jvm_x86_64 = {
    .thread_register = R15,
    .method_register = RBX,
    .bcp_register = R13,
    .thrower_register = RDX,
    .bcp_slot = -8,
    .sender_sp_register = sender_sp_register,
    .follows_call = follows_call,
    .begin = begin,
    .step = step,
    .sum = sum,
    .load = load,
};
