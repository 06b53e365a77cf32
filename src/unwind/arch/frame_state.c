#include "unwind/arch/frame_state.h"

#include "unwind/arch/x86_64_decoder.h"

enum { RET_AND_POP = 0xc2, A64_LR = 30, A64_SP };
enum { MAX_PATHS = 32, MAX_INSTRUCTIONS = 256 };

/** The paths that a search has found. Each target of a branch is followed once. */
struct frame_paths {
    struct frame_path {
        uint64_t pc;
        int64_t sp_offset, rbp_offset;
        bool has_lost_return; /* the stack pointer or the link register is no longer followed */
        bool has_popped_rbp;
    } items[MAX_PATHS];
    size_t count;
};

static void frame_paths_add(struct frame_paths *paths, struct frame_path path, uint64_t pc)
{
    for (size_t i = 0; i < paths->count; i++)
        if (paths->items[i].pc == pc)
            return;
    path.pc = pc;
    if (paths->count < MAX_PATHS)
        paths->items[paths->count++] = path;
}

static struct span code_from(const struct stack_copy *code, uint64_t pc)
{
    return span_from(code->bytes, pc - code->start);
}

static bool sets_from(const struct x86_instruction *instruction, unsigned to, unsigned from)
{
    return instruction->operation == X86_ADDRESS && instruction->reg == to &&
           instruction->base == from;
}

/* HotSpot's small frames end their prologue with: mov %rsp,%rbp; add $N,%rbp */
static int64_t addition_to_rbp(const struct stack_copy *code, uint64_t pc)
{
    struct x86_instruction next;
    return x86_decode(code_from(code, pc), pc, &next) && sets_from(&next, RBP, RBP) ? next.offset
                                                                                    : 0;
}

static struct x86_frame without_frame(const struct frame_path *path, int64_t return_offset)
{
    if (path->has_lost_return || return_offset < 0)
        return (struct x86_frame){.state = path->has_popped_rbp ? FRAME_BUILT : FRAME_MOVING};
    return (struct x86_frame){.state = FRAME_ABSENT,
                              .return_offset = return_offset,
                              .rbp_offset = path->has_popped_rbp ? path->rbp_offset : -1};
}

static void follow_stack_pointer(struct frame_path *path, const struct x86_instruction *instruction)
{
    uint8_t operation = instruction->operation;
    if (operation == X86_PUSH) {
        path->sp_offset -= 8;
        path->has_lost_return |= path->sp_offset >= 0;
    } else if (operation == X86_POP) {
        if (instruction->reg == RBP && (path->sp_offset >= 0 || path->has_lost_return)) {
            path->has_popped_rbp = true;
            path->rbp_offset = path->sp_offset;
        }
        path->sp_offset += 8;
    } else if (sets_from(instruction, RSP, RSP)) {
        path->sp_offset += instruction->offset;
    } else if (operation != X86_STORE && operation != X86_OTHER && instruction->reg == RSP) {
        path->has_lost_return = true;
    }
    path->has_lost_return |= instruction->clobbered >> RSP & 1;
}

/* V8's baseline code begins by loading r12 and calling the code that builds its frame. */
static bool is_call_to_prologue(const struct stack_copy *code, uint64_t pc)
{
    return span_starts_with(code_from(code, pc - 10), "\x49\xbc", 2) &&
           span_starts_with(code_from(code, pc - 15), "\xbb", 1);
}

static struct x86_frame follow_x86(const struct stack_copy *code, struct frame_paths *paths,
                                   struct frame_path path, int *budget)
{
    enum frame_state state = FRAME_UNKNOWN;
    struct x86_instruction next;
    while (--*budget >= 0 && x86_decode(code_from(code, path.pc), path.pc, &next)) {
        uint64_t pc = path.pc;
        path.pc += next.length;
        if (next.operation == X86_LEAVE || sets_from(&next, RSP, RBP))
            return (struct x86_frame){.state = FRAME_BUILT};
        if (sets_from(&next, RBP, RSP))
            return without_frame(&path,
                                 path.sp_offset + next.offset + addition_to_rbp(code, path.pc) + 8);
        if (next.flow == X86_RETURN || code_from(code, pc).bytes[0] == RET_AND_POP ||
            (next.flow == X86_CALL && is_call_to_prologue(code, pc)))
            return without_frame(&path, path.sp_offset);
        if (next.flow == X86_CALL ||
            (next.operation == X86_STORE && next.base == RSP && path.sp_offset + next.offset >= 0))
            state = FRAME_LIKELY;
        follow_stack_pointer(&path, &next);
        if (next.flow == X86_BRANCH || next.flow == X86_JUMP)
            frame_paths_add(paths, path, next.target);
        if (next.flow != X86_NEXT && next.flow != X86_BRANCH)
            break;
    }
    return (struct x86_frame){.state = path.has_popped_rbp ? FRAME_BUILT : state};
}

struct x86_frame x86_64_frame_state(const struct stack_copy *code, uint64_t pc)
{
    int64_t addition = addition_to_rbp(code, pc);
    struct span move = code_from(code, pc - 3);
    if (addition && span_starts_with(move, "\x48\x8b\xec", 3))
        return (struct x86_frame){.state = FRAME_BUILT, .unfinished_rbp_add = addition};
    struct frame_paths paths = {.items[0].pc = pc, .count = 1};
    enum frame_state best = FRAME_UNKNOWN;
    int budget = MAX_INSTRUCTIONS;
    for (size_t i = 0; i < paths.count; i++) {
        struct x86_frame frame = follow_x86(code, &paths, paths.items[i], &budget);
        if (frame.state == FRAME_BUILT || frame.state == FRAME_ABSENT)
            return frame;
        best = MAX(best, frame.state);
    }
    return (struct x86_frame){.state = best};
}

/* The distance of a branch, in the @p count bits from bit @p low. */
static int64_t branch_distance(uint32_t word, unsigned low, unsigned count)
{
    return 4 * (int64_t)((int32_t)(word << (32 - low - count)) >> (32 - count));
}

static enum frame_state follow_aarch64(const struct stack_copy *code, struct frame_paths *paths,
                                       struct frame_path path, int *budget)
{
    enum frame_state state = FRAME_UNKNOWN;
    for (uint64_t word; --*budget >= 0 && stack_copy_read(code, path.pc, 4, &word); path.pc += 4) {
        unsigned target = word & 31, base = word >> 5 & 31;
        if ((word & 0xfe407c1f) == 0xa840781d || /* ldp x29, x30 */
            (word & 0xbfc003ff) == 0x910003bf)   /* add or sub sp, x29, #N */
            return FRAME_BUILT;
        if ((word & 0xfe407c1f) == 0xa800781d || /* stp x29, x30 */
            (word & 0xffc003ff) == 0x910003fd || /* add x29, sp, #N */
            (word & 0xfffff3ff) == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret */
            return path.has_lost_return ? FRAME_MOVING : FRAME_ABSENT;
        if (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000) /* bl, blr */
            return FRAME_LIKELY;
        if (word >> 26 == 0x05) { /* b */
            frame_paths_add(paths, path, path.pc + branch_distance(word, 0, 26));
            break;
        }
        if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz, cbnz */
            frame_paths_add(paths, path, path.pc + branch_distance(word, 5, 19));
        else if ((word & 0x7e000000) == 0x36000000) /* tbz, tbnz */
            frame_paths_add(paths, path, path.pc + branch_distance(word, 5, 14));
        else if (word >> 25 == 0x6b || word >> 24 == 0xd4 || !(word >> 16)) /* br, brk, udf */
            break;
        else if (target == A64_LR)
            path.has_lost_return = true;
        else if ((word & 0x3ac00000) == 0x38000000 && base == A64_SP) /* a store to the stack */
            state = FRAME_LIKELY;
    }
    return state;
}

enum frame_state aarch64_frame_state(const struct stack_copy *code, uint64_t pc)
{
    struct frame_paths paths = {.items[0].pc = pc, .count = 1};
    enum frame_state best = FRAME_UNKNOWN;
    int budget = MAX_INSTRUCTIONS;
    for (size_t i = 0; i < paths.count; i++) {
        enum frame_state state = follow_aarch64(code, &paths, paths.items[i], &budget);
        if (state == FRAME_BUILT || state == FRAME_ABSENT)
            return state;
        best = MAX(best, state);
    }
    return best;
}
