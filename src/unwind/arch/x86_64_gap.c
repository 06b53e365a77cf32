#include "unwind/arch/x86_64_gap.h"

#include "unwind/arch/x86_64_decoder.h"

/* A branch that goes further is taken to lead to a cold part, past other functions. */
enum { MAX_NEAR_BRANCH = 16384, MAX_GAP_SIZE = 32 << 20, FUNCTION_ALIGNMENT = 16 };

struct sweep {
    struct x86_gap *gap;
    VECTOR(uint64_t) uncrossed; /* of the places after an end */
    uint64_t reach;             /* of the near branches so far */
    uint8_t epilogue;           /* the marks for a jump that would end this block */
    bool has_ended, is_after_call, is_after_padding;
};

static void mark(struct x86_gap *gap, uint64_t address, unsigned marks)
{
    if (x86_gap_holds(gap, address))
        gap->marks[address - gap->start] |= marks;
}

static void note_branch(struct sweep *sweep, uint64_t address, uint64_t target)
{
    if (target > address && target - address < MAX_NEAR_BRANCH)
        sweep->reach = MAX(sweep->reach, target);
    while (address - target < MAX_NEAR_BRANCH && sweep->uncrossed.count &&
           sweep->uncrossed.items[sweep->uncrossed.count - 1] > target)
        mark(sweep->gap, sweep->uncrossed.items[--sweep->uncrossed.count], X86_CROSSED);
}

static void note_start(struct sweep *sweep, uint64_t address)
{
    if (!sweep->has_ended &&
        !(sweep->is_after_call && (sweep->is_after_padding || address % FUNCTION_ALIGNMENT == 0)))
        return;
    mark(sweep->gap, address, X86_AFTER_END | (sweep->reach >= address ? X86_CROSSED : 0));
    vector_push(&sweep->uncrossed, address);
}

static uint8_t epilogue_after(uint8_t before, const struct x86_instruction *instruction)
{
    unsigned reg = instruction->reg;
    if (instruction->flow != X86_NEXT || instruction->operation == X86_PUSH)
        return 0;
    if (instruction->operation == X86_LEAVE)
        return X86_AFTER_POP | X86_AFTER_RELEASE;
    if (instruction->operation == X86_POP)
        return (x86_is_callee_saved(reg) ? X86_AFTER_POP : 0) | X86_AFTER_RELEASE;
    if (reg != RSP || instruction->operation == X86_STORE)
        return before;
    return instruction->base == RSP && instruction->operation == X86_ADDRESS &&
                   instruction->offset < 0
               ? 0
               : X86_AFTER_RELEASE;
}

static void note(struct sweep *sweep, uint64_t address, const struct x86_instruction *instruction)
{
    enum x86_flow flow = instruction->flow;
    mark(sweep->gap, address, X86_STARTS_INSTRUCTION);
    if (instruction->is_padding) {
        sweep->is_after_padding = true;
        sweep->has_ended |= flow == X86_TRAP;
        return;
    }
    note_start(sweep, address);
    if (instruction->reference)
        mark(sweep->gap, instruction->reference, X86_ADDRESS_TAKEN);
    if (flow == X86_JUMP_INDIRECT)
        mark(sweep->gap, address, sweep->epilogue);
    else if (flow == X86_CALL && instruction->target != address + instruction->length)
        mark(sweep->gap, instruction->target, X86_CALLED);
    else if ((flow == X86_BRANCH || flow == X86_JUMP) &&
             address - instruction->target >= MAX_NEAR_BRANCH)
        mark(sweep->gap, instruction->target, X86_JUMPED_TO);
    if (flow == X86_BRANCH)
        note_branch(sweep, address, instruction->target);
    sweep->epilogue = epilogue_after(sweep->epilogue, instruction);
    sweep->has_ended = flow != X86_NEXT && flow != X86_BRANCH && flow != X86_CALL;
    sweep->is_after_call = flow == X86_CALL;
    sweep->is_after_padding = false;
}

struct x86_gap *x86_gap_create(const struct image *image, uint64_t start, uint64_t end)
{
    struct span code = image_bytes_at(image, start);
    size_t size = end - start > MAX_GAP_SIZE ? 0 : MIN(code.size, end - start);
    struct sweep sweep = {.gap = memory_new(1, sizeof *sweep.gap + size), .has_ended = true};
    sweep.gap->start = start;
    sweep.gap->end = start + size;
    for (size_t at = 0; at < size;) {
        struct x86_instruction instruction;
        /* Linkers fill with zeros too. */
        if ((sweep.has_ended && !code.bytes[at]) ||
            !x86_decode(span_from(code, at), start + at, &instruction)) {
            at++;
            continue;
        }
        note(&sweep, start + at, &instruction);
        at += instruction.length;
    }
    vector_free(&sweep.uncrossed);
    return sweep.gap;
}
