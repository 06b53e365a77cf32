#include "runtime/v8_returns.h"

#include "unwind/arch/decoder.h"
#include "unwind/arch/frame_state.h"
#include "unwind/arch/x86_64_decoder.h"

enum { RET_AND_POP = 0xc2, A64_LR = 30, MAX_DEPTH = 1 << 16 };

/** What one instruction does to the flow of control. */
struct step {
    uint8_t length;
    bool goes_on, calls, branches, returns;
    uint64_t target; /* of a branch, as an offset in the code */
};

static struct v8_return at_entry(const struct arch *arch)
{
    return arch->lr ? (struct v8_return){.place = V8_RETURN_IN_REGISTER, .number = arch->lr}
                    : (struct v8_return){.place = V8_RETURN_ON_STACK};
}

static void move_to(struct v8_return *where, enum v8_return_place place, uint8_t number,
                    uint32_t depth)
{
    where->place = place;
    where->number = number;
    where->depth = depth;
}

static bool x86_writes(const struct x86_instruction *instruction, unsigned number)
{
    uint8_t operation = instruction->operation;
    return instruction->clobbered >> number & 1 ||
           (operation == X86_EXCHANGE && instruction->base == number) ||
           (instruction->reg == number && operation != X86_OTHER && operation != X86_STORE &&
            operation != X86_PUSH);
}

static bool x86_sets(const struct x86_instruction *instruction, unsigned to, unsigned from)
{
    return instruction->operation == X86_ADDRESS && instruction->reg == to &&
           instruction->base == from;
}

static void x86_follow_on_stack(const struct x86_instruction *next, struct v8_return *where)
{
    int64_t depth = where->depth;
    if (next->operation == X86_POP && !depth && next->reg != X86_NO_REGISTER) {
        move_to(where, V8_RETURN_IN_REGISTER, next->reg, 0);
        return;
    }
    /* A tail call that passes more arguments than it got puts a copy on top of them. */
    if (next->operation == X86_PUSH && next->reg == X86_NO_REGISTER && next->base == RSP &&
        next->offset == depth)
        depth = 0;
    else if (x86_sets(next, RSP, RSP))
        depth -= next->offset;
    else if (x86_writes(next, RSP) || next->operation == X86_LEAVE)
        depth = -1;
    else
        depth += next->operation == X86_PUSH ? 8 : next->operation == X86_POP ? -8 : 0;
    if (depth < 0 || depth > MAX_DEPTH)
        move_to(where, V8_RETURN_LOST, 0, 0);
    else
        where->depth = depth;
}

/* It is taken off the stack while arguments are pushed or dropped beneath it. */
static void x86_follow_in_register(const struct x86_instruction *next, struct v8_return *where)
{
    if (next->operation == X86_PUSH && next->reg == where->number)
        move_to(where, V8_RETURN_ON_STACK, 0, 0);
    else if (next->operation == X86_PUSH && next->reg == RBP)
        where->depth = 8;
    else if (x86_writes(next, where->number) || next->flow == X86_CALL)
        move_to(where, V8_RETURN_LOST, 0, 0);
}

static void x86_follow(const struct x86_instruction *next, struct v8_return *where)
{
    bool builds_frame = x86_sets(next, RBP, RSP);
    if (builds_frame && where->place == V8_RETURN_IN_REGISTER) {
        where->has_built_callers_frame = true;
        where->depth = 0;
    } else if (builds_frame) {
        move_to(where, V8_RETURN_IN_FRAME, 0, 0);
    } else if (where->place == V8_RETURN_IN_FRAME) {
        if (next->operation == X86_LEAVE || (next->operation == X86_POP && next->reg == RBP))
            move_to(where, V8_RETURN_ON_STACK, 0, 0);
    } else if (where->place == V8_RETURN_ON_STACK) {
        x86_follow_on_stack(next, where);
    } else if (where->place == V8_RETURN_IN_REGISTER) {
        x86_follow_in_register(next, where);
    }
}

static bool x86_step(struct span code, uint32_t offset, struct v8_return *where, struct step *out)
{
    struct x86_instruction next;
    if (!x86_decode(span_from(code, offset), offset, &next))
        return false;
    *out = (struct step){.length = next.length,
                         .goes_on = next.flow == X86_NEXT || next.flow == X86_BRANCH ||
                                    next.flow == X86_CALL,
                         .calls = next.flow == X86_CALL,
                         .branches = next.flow == X86_BRANCH || next.flow == X86_JUMP,
                         .returns = next.flow == X86_RETURN || code.bytes[offset] == RET_AND_POP,
                         .target = next.target};
    x86_follow(&next, where);
    return true;
}

static void aarch64_follow(uint32_t word, bool calls, struct v8_return *where)
{
    bool loads_pair = (word & 0xfe400000) == 0xa8400000;
    bool loads_lr = (loads_pair && (bits(word, 4, 0) == A64_LR || bits(word, 14, 10) == A64_LR)) ||
                    ((word & 0xfec00000) == 0xf8400000 && bits(word, 4, 0) == A64_LR);
    if ((word & 0xffc003ff) == 0x910003fd) /* add x29, sp, #N */
        move_to(where, V8_RETURN_IN_FRAME, 0, 0);
    else if ((word & 0xfe407c1f) == 0xa840781d || /* ldp x29, x30 */
             (where->place == V8_RETURN_LOST && loads_lr))
        move_to(where, V8_RETURN_IN_REGISTER, A64_LR, 0);
    else if (where->place == V8_RETURN_IN_REGISTER && calls)
        move_to(where, V8_RETURN_LOST, 0, 0);
}

static bool aarch64_step(struct span code, uint32_t offset, struct v8_return *where,
                         struct step *out)
{
    struct cursor cursor = cursor_over(span_from(code, offset));
    uint32_t word = cursor_u32(&cursor);
    *out = (struct step){.length = 4, .goes_on = true};
    int64_t distance = 0;
    if (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000) { /* bl, blr */
        out->calls = true;
    } else if (word >> 26 == 0x05) { /* b */
        out->goes_on = false;
        distance = signed_bits(word, 25, 0);
    } else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
        distance = signed_bits(word, 23, 5);
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
        distance = signed_bits(word, 18, 5);
    } else if (word >> 25 == 0x6b || word >> 24 == 0xd4 || !(word >> 16)) { /* br, ret, brk, udf */
        out->goes_on = false;
    }
    out->branches = distance;
    out->target = offset + 4 * distance;
    aarch64_follow(word, out->calls, where);
    return !cursor.failed;
}

struct search {
    const struct arch *arch;
    struct span code;
    enum v8_entry entry;
    struct v8_return *by_byte;
    v8_branch_list *met;
    /*
     * Paths that may tell less of where they lead go last: one that has lost the return address,
     * and one after a call, which may never return and be followed by other code.
     */
    v8_return_list branches, doubtful;
};

static void follow_path(struct search *search, struct v8_return_range path)
{
    while (path.start < search->code.size && !search->by_byte[path.start].place) {
        struct v8_return before = path.where;
        struct step step;
        if (!(search->arch->lr ? aarch64_step : x86_step)(search->code, path.start, &path.where,
                                                          &step))
            return;
        if (step.returns && before.place != V8_RETURN_IN_FRAME)
            move_to(&before, V8_RETURN_ON_STACK, 0, 0);
        for (size_t i = 0; i < step.length; i++)
            search->by_byte[path.start++] = before;
        bool is_lost = path.where.place == V8_RETURN_LOST;
        if (step.branches && step.target < search->code.size)
            vector_push(is_lost ? &search->doubtful : &search->branches,
                        (struct v8_return_range){step.target, path.where});
        if (step.branches && step.target < search->code.size && search->met)
            vector_push(search->met, (struct v8_branch){path.start, step.target});
        if (!step.goes_on)
            return;
        if (step.calls && search->entry == V8_ENTRY_JAVASCRIPT) {
            move_to(&path.where, V8_RETURN_IN_FRAME, 0, 0);
        } else if (step.calls || is_lost) {
            vector_push(&search->doubtful, path);
            return;
        }
    }
}

static void follow_paths(struct search *search, struct v8_return_range first)
{
    follow_path(search, first);
    while (search->branches.count || search->doubtful.count) {
        v8_return_list *list = search->branches.count ? &search->branches : &search->doubtful;
        follow_path(search, list->items[--list->count]);
    }
}

static bool is_same(const struct v8_return *one, const struct v8_return *other)
{
    return one->place == other->place && one->number == other->number &&
           one->depth == other->depth &&
           one->has_built_callers_frame == other->has_built_callers_frame;
}

void v8_returns_derive(const struct arch *arch, struct span code, enum v8_entry entry,
                       v8_return_list *out, v8_branch_list *branches)
{
    const struct v8_return in_frame = {.place = V8_RETURN_IN_FRAME};
    OWNED_MEMORY struct v8_return *by_byte = memory_new(code.size + 1, sizeof *by_byte);
    struct search search = {
        .arch = arch, .code = code, .entry = entry, .by_byte = by_byte, .met = branches};
    follow_paths(&search, (struct v8_return_range){0, entry == V8_ENTRY_IN_FRAME ? in_frame
                                                                                 : at_entry(arch)});
    for (uint32_t offset = 0; offset < code.size; offset++) {
        /* Cases of a switch, handlers of exceptions, and the entry for on-stack replacement. */
        if (entry == V8_ENTRY_JAVASCRIPT && !by_byte[offset].place && !(arch->lr && offset % 4))
            follow_paths(&search, (struct v8_return_range){offset, in_frame});
        if (!offset || !is_same(&by_byte[offset], &by_byte[offset - 1]))
            vector_push(out, (struct v8_return_range){offset, by_byte[offset]});
    }
    vector_free(&search.branches);
    vector_free(&search.doubtful);
}

struct v8_return v8_returns_find(const v8_return_list *returns, uint32_t offset)
{
    size_t rank = vector_rank(returns, start, offset);
    return rank ? returns->items[rank - 1].where : (struct v8_return){0};
}

struct v8_return v8_return_foresee(const struct arch *arch, const struct stack_copy *code,
                                   uint64_t pc)
{
    struct x86_frame frame =
        arch->lr ? (struct x86_frame){.state = aarch64_frame_state(code, pc), .rbp_offset = -1}
                 : x86_64_frame_state(code, pc);
    struct v8_return where = at_entry(arch);
    where.depth = frame.return_offset;
    if (frame.state == FRAME_ABSENT && frame.rbp_offset < 0)
        return where;
    /* With only the pop of rbp left to do, the frame pointer still leads to the caller. */
    bool has_frame =
        frame.state == FRAME_BUILT || frame.state == FRAME_LIKELY || frame.state == FRAME_ABSENT;
    return (struct v8_return){.place = has_frame                     ? V8_RETURN_IN_FRAME
                                       : frame.state == FRAME_MOVING ? V8_RETURN_LOST
                                                                     : V8_RETURN_UNREACHED};
}
