#include "unwind/arch/x86_64_paths.h"

enum {
    MAX_STEPS = 1 << 16,
    MAX_STORES = 4096,
    MAX_VARYING = 8,
    MAX_PADDING = 128,
    CALL_ALIGNMENT = 16
};

static const struct x86_value unknown = {.origin = X86_UNKNOWN};

struct path {
    uint64_t address;
    struct x86_state state;
    struct x86_value sp_at_call; /* at the last one that may not return */
    struct x86_value sp_at_jump; /* at the indirect one that it assumes to lead here */
};

typedef VECTOR(struct path) path_list;

/* Each instruction is followed once. Paths that meet need only agree on the stack pointer. */
struct search {
    const struct x86_scope *scope;
    const struct image *image;
    uint64_t goal; /* 0 in a search for returns */
    bool is_goal_call;
    /* Where paths meet with different stack pointers, as in a loop that pushes. */
    uint64_t varying[MAX_VARYING];
    size_t varying_count;

    struct x86_memory memory;
    path_list pending, at_calls, at_jumps;
    struct map visits; /* from an address to its place in `visit_sps`, from 1 */
    VECTOR(struct x86_value) visit_sps;
    struct x86_frame frame;
    bool has_frame, is_contradicted, must_restart, met_frameless_jump;
};

bool x86_is_proven_entry(const struct x86_scope *scope, uint64_t address)
{
    unsigned wanted = X86_CALLED | X86_STARTS_INSTRUCTION;
    if ((x86_gap_marks(scope->gap, address) & wanted) == wanted)
        return true;
    const struct symbol *symbol = binary_find_symbol(scope->callees->binary, address);
    return symbol && symbol->address == address && !symbol->is_open_ended &&
           !strstr(symbol->name, ".cold");
}

/*
 * The ABI aligns the stack at calls. A path that runs on from a call that does not return, into
 * the next function, is off by one return address.
 */
static bool is_misaligned(const struct path *path, struct x86_value sp)
{
    int64_t distance;
    return x86_value_distance(sp, path->sp_at_call, &distance) && distance % CALL_ALIGNMENT;
}

static void add_frame(struct search *search, const struct x86_frame *frame)
{
    if (!search->has_frame)
        search->frame = *frame;
    search->has_frame = true;
    if (search->frame.size != frame->size)
        search->frame.size = 0;
    search->is_contradicted |= !x86_value_equals(search->frame.cfa, frame->cfa);
    for (unsigned number = 0; number < RIP; number++)
        if (!x86_value_equals(search->frame.registers[number], frame->registers[number]))
            search->frame.registers[number] = unknown;
}

static void reach_return(struct search *search, const struct path *path)
{
    const struct x86_state *state = &path->state;
    struct x86_value sp = state->registers[RSP], slot;
    struct x86_frame frame = {.cfa = x86_value_plus(sp, 8)};
    /* A return to an address that the path itself stored is a jump. */
    if (search->goal || is_misaligned(path, frame.cfa) ||
        !x86_value_source(x86_state_load(state, &search->memory, sp), &slot) ||
        !x86_value_equals(slot, sp))
        return;
    for (unsigned number = 0; number < RIP; number++) {
        frame.registers[number] = state->registers[number];
        /* It was saved on the way, but by another register than the one that it is restored by. */
        const struct x86_store *saved = x86_is_callee_saved(number) && frame.registers[number].loads
                                            ? x86_state_find_saved(state, &search->memory, number)
                                            : NULL;
        if (saved && !saved->value.offsets[0] &&
            saved->address.origin != frame.registers[number].origin)
            frame.registers[number] = saved->value;
    }
    search->met_frameless_jump |= x86_value_equals(sp, path->sp_at_jump);
    add_frame(search, &frame);
}

/* A value of the entry's, as the register @p number now gives it. */
static struct x86_value by_register(const struct x86_state *state, unsigned number,
                                    struct x86_value value)
{
    int64_t distance;
    return x86_value_distance(value, state->registers[number], &distance)
               ? x86_value_plus((struct x86_value){.origin = number}, distance)
               : unknown;
}

static struct x86_value word_at(struct x86_value address)
{
    if (address.origin == X86_UNKNOWN || address.loads == X86_MAX_LOADS)
        return unknown;
    address.loads++;
    return address;
}

static struct x86_value cfa_since_entry(const struct search *search, const struct x86_state *state)
{
    const struct x86_value cfa = {.origin = RSP, .offsets = {8}};
    /* A frame pointer holds whatever other paths do to the stack pointer. */
    if (x86_value_equals(state->registers[RBP], x86_value_plus(cfa, -16)))
        return by_register(state, RBP, cfa);
    struct x86_value found = by_register(state, RSP, cfa);
    for (unsigned number = 0; number < RIP && found.origin == X86_UNKNOWN; number++)
        if (x86_is_callee_saved(number))
            found = by_register(state, number, cfa);
    const struct x86_store *saved = x86_state_find_saved(state, &search->memory, RSP);
    if (found.origin == X86_UNKNOWN && saved)
        found = x86_value_plus(word_at(by_register(state, RSP, saved->address)),
                               8 - (int64_t)saved->value.offsets[0]);
    for (unsigned number = 0; number < RIP && found.origin == X86_UNKNOWN; number++)
        found = by_register(state, number, cfa);
    return found;
}

static struct x86_value register_since_entry(const struct search *search,
                                             const struct x86_state *state, struct x86_value cfa,
                                             unsigned number)
{
    const struct x86_value own = {.origin = number};
    const struct x86_store *saved = x86_state_find_saved(state, &search->memory, number);
    if (saved && x86_value_equals(saved->value, own) && x86_is_callee_saved(number)) {
        struct x86_value slot = by_register(state, RSP, saved->address);
        bool is_popped = slot.origin == RSP && slot.offsets[0] < 0;
        if (saved->address.origin == RSP && !saved->address.loads)
            slot = x86_value_plus(cfa, (int64_t)saved->address.offsets[0] - 8);
        if (!is_popped)
            return word_at(slot);
    }
    return x86_value_equals(state->registers[number], own) ? own : unknown;
}

static void reach_goal(struct search *search, const struct x86_state *state)
{
    const struct x86_value sp = {.origin = RSP};
    struct x86_frame frame = {.cfa = cfa_since_entry(search, state)};
    if (frame.cfa.origin == X86_UNKNOWN ||
        !x86_value_equals(x86_state_load(state, &search->memory, sp), word_at(sp)))
        return;
    for (unsigned number = 0; number < RIP; number++)
        frame.registers[number] = register_since_entry(search, state, frame.cfa, number);
    int64_t depth;
    if (x86_value_distance(sp, state->registers[RSP], &depth) && depth >= 0 && depth < INT32_MAX)
        frame.size = depth + 8;
    add_frame(search, &frame);
}

/* False if the instruction was followed before. */
static bool visit(struct search *search, struct path *path)
{
    for (size_t i = 0; i < search->varying_count; i++)
        if (search->varying[i] == path->address)
            x86_state_forget(&path->state, &search->memory, RSP);
    struct x86_value sp = path->state.registers[RSP];
    size_t known = map_get(&search->visits, path->address);
    if (!known) {
        vector_push(&search->visit_sps, sp);
        map_set(&search->visits, path->address, search->visit_sps.count);
        search->is_contradicted |=
            search->visit_sps.count > MAX_STEPS || search->memory.stores.count > MAX_STORES;
        return !search->is_contradicted;
    }
    /* One that is told by another register, as after a realignment, may well be the same. */
    struct x86_value first = search->visit_sps.items[known - 1];
    int64_t distance;
    if (x86_value_distance(first, sp, &distance)
            ? !distance
            : sp.origin <= X86_UNKNOWN || first.origin > X86_UNKNOWN)
        return false;
    search->is_contradicted |= search->varying_count == MAX_VARYING;
    search->must_restart = !search->is_contradicted;
    if (search->must_restart)
        search->varying[search->varying_count++] = path->address;
    return false;
}

static uint64_t skip_padding(const struct image *image, uint64_t address)
{
    struct x86_instruction next;
    for (uint64_t end = address + MAX_PADDING;
         address < end && x86_decode_at(image, address, &next) && next.is_padding;)
        address += next.length;
    return address;
}

/* @p path stands after the call. False if it cannot go on. */
static bool return_from_call(struct search *search, struct path *path, uint64_t target)
{
    const struct x86_scope *scope = search->scope;
    enum x86_callee callee = x86_callees_judge(scope->callees, target);
    uint64_t next = skip_padding(search->image, path->address);
    bool leaves_gap =
        x86_gap_holds(scope->gap, path->address - 1) && !x86_gap_holds(scope->gap, next);
    if (callee == X86_NEVER_RETURNS || leaves_gap || x86_is_proven_entry(scope, next))
        return false;
    /* Assembly calls its own subroutines with any alignment, and through registers too. */
    struct x86_instruction call;
    bool is_by_slot = !target && x86_decode_at(search->image, path->address - 6, &call) &&
                      call.flow == X86_CALL && call.length == 6 && call.base == X86_NO_REGISTER;
    if (next != path->address || is_by_slot || (target && callee != X86_RETURNS)) {
        if (is_misaligned(path, path->state.registers[RSP]))
            return false;
        path->sp_at_call = path->state.registers[RSP];
    }
    return true;
}

/*
 * Code that leaves its way out in a scratch register knows that its callee keeps it. On the way
 * from the entry there is no such proof.
 */
static void forget_call_results(struct search *search, struct x86_state *state)
{
    for (unsigned number = 0; number < RIP; number++)
        if (number == RAX || (search->goal && number != RSP && !x86_is_callee_saved(number)))
            x86_state_forget(state, &search->memory, number);
}

static void reach_call(struct search *search, struct path *path, uint64_t target)
{
    forget_call_results(search, &path->state);
    if (search->is_goal_call && path->address == search->goal)
        reach_goal(search, &path->state);
    if (return_from_call(search, path, target))
        vector_push(&search->at_calls, *path);
}

/* Returns false where the path ends, or is put off. */
static bool advance(struct search *search, struct path *path)
{
    struct x86_instruction instruction;
    uint64_t address = path->address;
    if (!visit(search, path) || !x86_decode_at(search->image, address, &instruction))
        return false;
    if (address == search->goal && !search->is_goal_call)
        reach_goal(search, &path->state);
    if (instruction.flow == X86_JUMP_INDIRECT)
        vector_push(&search->at_jumps, *path);
    path->address += instruction.length;
    if (instruction.flow == X86_CALL && instruction.target == path->address) {
        instruction.flow = X86_NEXT;
        instruction.operation = X86_PUSH;
    }
    x86_state_apply(&path->state, &search->memory, &instruction);
    switch (instruction.flow) {
    case X86_BRANCH:
        vector_push(&search->pending, *path);
        search->pending.items[search->pending.count - 1].address = instruction.target;
        return true;
    case X86_JUMP:
        path->address = instruction.target;
        return true;
    case X86_CALL:
        reach_call(search, path, instruction.target);
        return false;
    case X86_RETURN:
    case X86_JUMP_BY_SLOT:
        reach_return(search, path);
        return false;
    }
    return instruction.flow == X86_NEXT;
}

static bool is_over(const struct search *search)
{
    return search->is_contradicted || search->must_restart;
}

static void follow_pending(struct search *search)
{
    while (search->pending.count && !is_over(search)) {
        struct path path = search->pending.items[--search->pending.count];
        while (advance(search, &path))
            continue;
    }
}

static void follow_past_calls(struct search *search)
{
    while (search->at_calls.count && !is_over(search) && !(search->goal && search->has_frame)) {
        path_list spare = search->pending;
        search->pending = search->at_calls;
        search->at_calls = spare;
        follow_pending(search);
    }
}

/* The code after an indirect jump is one of its targets, if nothing else leads there. */
static void pass_jump(struct search *search, struct path path)
{
    const struct x86_scope *scope = search->scope;
    unsigned marks = x86_gap_marks(scope->gap, path.address);
    struct x86_instruction jump;
    path.sp_at_jump = path.state.registers[RSP];
    if (marks & X86_AFTER_POP)
        reach_return(search, &path);
    if (!marks || (marks & X86_AFTER_RELEASE) || !x86_decode_at(search->image, path.address, &jump))
        return;
    path.address = skip_padding(search->image, path.address + jump.length);
    marks = x86_gap_marks(scope->gap, path.address);
    if (marks && !(marks & X86_JUMPED_TO) && !x86_is_proven_entry(scope, path.address))
        vector_push(&search->pending, path);
}

static void follow_past_jumps(struct search *search)
{
    while (search->at_jumps.count && !search->has_frame && !is_over(search)) {
        while (search->at_jumps.count)
            pass_jump(search, search->at_jumps.items[--search->at_jumps.count]);
        follow_pending(search);
        follow_past_calls(search);
    }
}

static enum x86_evidence follow_all(struct search *search)
{
    follow_pending(search);
    if (search->has_frame)
        return X86_DIRECT;
    follow_past_calls(search);
    if (search->has_frame)
        return X86_PAST_CALLS;
    if (!search->goal)
        follow_past_jumps(search);
    return !search->has_frame           ? X86_NO_RETURN
           : search->met_frameless_jump ? X86_PAST_TAIL_CALL
                                        : X86_PAST_DISPATCH;
}

static void begin(struct search *search, uint64_t address, bool is_call)
{
    search->pending.count = search->at_calls.count = search->at_jumps.count = 0;
    search->visit_sps.count = search->memory.stores.count = 0;
    search->has_frame = search->must_restart = search->met_frameless_jump = false;
    map_deinit(&search->visits);
    search->visits = (struct map){0};
    struct path path = {.address = address,
                        .state = x86_state_at_start(),
                        .sp_at_call = unknown,
                        .sp_at_jump = unknown};
    struct x86_instruction call;
    if (!is_call)
        vector_push(&search->pending, path);
    else if (x86_decode_at(search->image, address - 5, &call) && call.flow == X86_CALL &&
             call.length == 5 && image_code_segment(search->image, call.target))
        reach_call(search, &path, call.target);
    else
        reach_call(search, &path, 0);
}

static enum x86_evidence run(struct search *search, uint64_t address, bool is_call,
                             struct x86_frame *out)
{
    enum x86_evidence evidence;
    search->image = search->scope->callees->binary->image;
    do {
        begin(search, address, is_call);
        evidence = follow_all(search);
    } while (search->must_restart);
    *out = search->frame;
    vector_free(&search->memory.stores);
    vector_free(&search->pending);
    vector_free(&search->at_calls);
    vector_free(&search->at_jumps);
    vector_free(&search->visit_sps);
    map_deinit(&search->visits);
    return search->is_contradicted ? X86_CONTRADICTED : evidence;
}

enum x86_evidence x86_frame_by_returns(const struct x86_scope *scope, uint64_t address,
                                       bool is_call, struct x86_frame *out)
{
    return run(&(struct search){.scope = scope}, address, is_call, out);
}

bool x86_frame_by_entry(const struct x86_scope *scope, uint64_t entry, uint64_t address,
                        bool is_call, struct x86_frame *out)
{
    struct search search = {.scope = scope, .goal = address, .is_goal_call = is_call};
    return run(&search, entry, false, out) < X86_NO_RETURN;
}
