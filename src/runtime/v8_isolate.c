#include "runtime/v8_isolate.h"

#include "base/clock.h"

enum { MAX_KEPT_BYTES = 64 << 20, MAX_KEPT_SCRIPTS = 1 << 14, BIRTHS_IN_DOUBT = 8 };
enum { NO_SCRIPT = -1 };

struct v8_isolate *v8_isolate_create(const struct v8_heap *heap, const struct arch *arch,
                                     struct managed_functions *names)
{
    struct v8_isolate *isolate = NEW(struct v8_isolate);
    isolate->scripts.heap = heap;
    isolate->functions =
        (struct v8_functions){.heap = heap, .scripts = &isolate->scripts, .names = names};
    isolate->codes = (struct v8_codes){.arch = arch, .functions = &isolate->functions};
    isolate->last_trusted_script = INT32_MAX;
    return isolate;
}

static void forget_addresses(struct v8_isolate *isolate)
{
    v8_recent_calls_forget(&isolate->recent);
    v8_codes_forget(&isolate->codes);
    v8_functions_forget(&isolate->functions);
}

void v8_isolate_destroy(struct v8_isolate *isolate)
{
    forget_addresses(isolate);
    v8_scripts_deinit(&isolate->scripts);
    free(isolate);
}

/* Pages from before a collection, read beside later ones, would make one function out of two. */
static void doubt_scripts_after(struct v8_isolate *isolate, int32_t last_trusted_script)
{
    isolate->last_trusted_script = last_trusted_script;
    isolate->is_in_doubt = true;
    isolate->oldest_page_ns = isolate->scripts.heap->memory->sample_ns;
    forget_addresses(isolate);
}

/*
 * Where a program runs and drops scripts of one shape, each can get the very addresses of the one
 * before, and then every check of objects agrees on the wrong one. That takes a script's death
 * between the sample and the read, which the censuses on either side of the sample show.
 */
static void judge_scripts(struct v8_isolate *isolate)
{
    const struct v8_census *before = &isolate->before, *after = &isolate->after;
    isolate->last_trusted_script = after->last_id;
    isolate->scripts.shuns_successors = !before->last_id;
    if (!before->last_id) {
        /* There is nothing to compare with, but such a program is told by its dead scripts. */
        int32_t last_id = v8_scripts_last_before_deaths(&isolate->scripts);
        if (last_id != after->last_id) {
            isolate->last_id_at_deaths = after->last_id;
            doubt_scripts_after(isolate, last_id);
        }
    } else if (after->dead_count != before->dead_count) {
        /* An old script too can have been compiled, or first run, only since then. */
        isolate->last_id_at_deaths = after->last_id;
        doubt_scripts_after(isolate, NO_SCRIPT);
        /* The collection may have moved other bytecode to a sample's address: ask the closure. */
        isolate->functions.surveyed_ns = isolate->census_ns;
    } else if (after->last_id != before->last_id &&
               before->last_id - isolate->last_id_at_deaths < BIRTHS_IN_DOUBT) {
        /* A script can outlive its functions by a collection. */
        doubt_scripts_after(isolate, before->last_id);
        isolate->functions.surveyed_ns = isolate->census_ns;
    }
}

static void take_census(struct v8_isolate *isolate, uint64_t root_register, uint64_t sample_ns)
{
    struct v8_scripts *scripts = &isolate->scripts;
    struct process_memory *memory = scripts->heap->memory;
    if (!scripts->list_slot && !root_register)
        return;
    /* One that was under way at the sample's instant is neither before nor after it. */
    if (isolate->after.ended_ns <= sample_ns)
        isolate->before = isolate->after;
    process_memory_refresh(memory);
    isolate->census_ns = isolate->oldest_page_ns = memory->sample_ns;
    if (v8_scripts_take_census(scripts, root_register)) {
        if (isolate->is_in_doubt)
            forget_addresses(isolate);
        isolate->is_in_doubt = false;
        isolate->after = scripts->census;
        judge_scripts(isolate);
    } else if (!v8_scripts_are_gone(scripts)) {
        /* A collection is moving the list or its last script. The next sample tries again. */
        isolate->census_ns = 0;
        doubt_scripts_after(isolate, NO_SCRIPT);
    }
}

void v8_isolate_begin_sample(struct v8_isolate *isolate, uint64_t root_register, uint64_t sample_ns)
{
    if (isolate->census_ns <= sample_ns)
        take_census(isolate, root_register, sample_ns);
    /* So one check of an object serves all the samples before the census. */
    struct process_memory *memory = isolate->scripts.heap->memory;
    memory->sample_ns = MAX(memory->sample_ns, isolate->oldest_page_ns);
    bool has_too_many = isolate->scripts.by_id.count > MAX_KEPT_SCRIPTS;
    if (has_too_many || isolate->functions.kept_bytes + isolate->codes.kept_bytes > MAX_KEPT_BYTES)
        forget_addresses(isolate);
    if (has_too_many)
        v8_scripts_forget(&isolate->scripts);
    isolate->functions.has_met_new = false;
}

/* A script can also die after the census, before a new function is read. */
void v8_isolate_end_sample(struct v8_isolate *isolate, struct mixed_walk *mixed)
{
    struct v8_scripts *scripts = &isolate->scripts;
    int32_t dead_count = scripts->census.dead_count;
    if (!isolate->functions.has_met_new || !scripts->list_slot)
        return;
    process_memory_refresh(scripts->heap->memory);
    if (v8_scripts_take_census(scripts, 0) ? scripts->census.dead_count == dead_count
                                           : v8_scripts_are_gone(scripts))
        return;
    doubt_scripts_after(isolate, NO_SCRIPT);
    vector_each (frame, mixed->frames)
        if (frame->runtime == RUNTIME_V8 && !frame->site)
            frame->function = frame->line = 0;
}

static void add_unnamed(struct mixed_walk *mixed)
{
    mixed_walk_add(mixed, RUNTIME_V8, 0, 0, 0);
}

/* What had been compiled before the sample has taken the place of nothing since. */
static bool is_trusted(const struct v8_isolate *isolate, const struct v8_function *function,
                       uint64_t sample_ns)
{
    return function->id &&
           (function->seen_ns <= sample_ns || function->script->id <= isolate->last_trusted_script);
}

static void add_function(const struct v8_isolate *isolate, struct mixed_walk *mixed,
                         const struct v8_function *function, int32_t script_offset,
                         enum frame_flag flags)
{
    if (is_trusted(isolate, function, mixed->time_ns))
        mixed_walk_add(mixed, RUNTIME_V8, function->id, v8_function_line(function, script_offset),
                       flags);
    else
        mixed_walk_add(mixed, RUNTIME_V8, 0, 0, flags);
}

static void add_by_bytecode(struct v8_isolate *isolate, struct mixed_walk *mixed, uint64_t address,
                            uint64_t closure, int32_t offset)
{
    const struct v8_bytecode *bytecode =
        v8_functions_find_bytecode(&isolate->functions, address, closure, mixed->time_ns);
    if (bytecode)
        add_function(isolate, mixed, &bytecode->function,
                     v8_positions_find(&bytecode->positions, offset).script_offset, 0);
    else
        add_unnamed(mixed);
}

void v8_isolate_add_interpreted(struct v8_isolate *isolate, struct mixed_walk *mixed,
                                const struct v8_frame *frame)
{
    struct v8_call_key key = {frame->bytecode, frame->closure, frame->bytecode_offset};
    if (v8_recent_calls_replay(&isolate->recent, key, mixed))
        return;
    /* The interpreter counts from the tagged pointer, and saves its place only when it calls. */
    int32_t start = isolate->scripts.heap->layout->version.bytecode_data - 1;
    size_t first = mixed->frames->count;
    add_by_bytecode(isolate, mixed, frame->bytecode, frame->closure,
                    v8_smi(frame->bytecode_offset) - start);
    v8_recent_calls_keep(&isolate->recent, key, mixed, first);
}

/* An optimised frame may hold any old word in place of bytecode, so the closure must agree. */
void v8_isolate_add_without_code(struct v8_isolate *isolate, struct mixed_walk *mixed,
                                 const struct v8_frame *frame)
{
    const struct v8_bytecode *bytecode = v8_functions_find_bytecode(
        &isolate->functions, frame->bytecode, frame->closure, mixed->time_ns);
    if (bytecode &&
        bytecode->function.shared == v8_closure_shared(isolate->scripts.heap, frame->closure))
        add_function(isolate, mixed, &bytecode->function, V8_NO_POSITION, 0);
    else
        add_unnamed(mixed);
}

/* Code that was there before the sample and still is needs no other witness. */
static bool is_witnessed(const struct v8_isolate *isolate, const struct v8_frame *frame,
                         const struct v8_code *code, uint64_t shared, uint64_t sample_ns)
{
    return code->found_ns <= sample_ns ||
           v8_closure_shared(isolate->scripts.heap, frame->closure) == shared;
}

static void add_baseline(struct v8_isolate *isolate, struct mixed_walk *mixed,
                         const struct v8_frame *frame, const struct v8_code *code, uint32_t offset)
{
    if (frame->bytecode == code->bytecode) {
        add_by_bytecode(isolate, mixed, code->bytecode, frame->closure,
                        v8_baseline_positions_find(&code->bytecode_offsets, offset));
    } else if (frame->bytecode) {
        /* One of the two has moved since. The frame's is of the sample's instant. */
        add_by_bytecode(isolate, mixed, frame->bytecode, frame->closure, V8_NO_POSITION);
    } else {
        const struct v8_bytecode *bytecode = v8_functions_find_bytecode(
            &isolate->functions, code->bytecode, frame->closure, mixed->time_ns);
        if (bytecode &&
            is_witnessed(isolate, frame, code, bytecode->function.shared, mixed->time_ns))
            add_function(isolate, mixed, &bytecode->function, V8_NO_POSITION, 0);
        else
            add_unnamed(mixed);
    }
}

static void add_optimised(struct v8_isolate *isolate, struct mixed_walk *mixed,
                          const struct v8_frame *frame, const struct v8_code *code, uint32_t offset)
{
    /* Short-lived closures are mostly gone. Other code would hardly have a call at this byte. */
    bool is_its_code = is_witnessed(isolate, frame, code, code->function.shared, mixed->time_ns) ||
                       (!mixed->walk.is_interrupted && v8_code_returns_to(code, offset + 1));
    if (!is_its_code || !is_trusted(isolate, &code->function, mixed->time_ns)) {
        add_unnamed(mixed);
        return;
    }
    struct v8_source_position position =
        v8_code_position(code, offset + !mixed->walk.is_interrupted, mixed->walk.is_interrupted);
    for (int depth = 0; position.inlining != V8_NOT_INLINED; depth++) {
        if ((size_t)position.inlining >= code->inlinings.count || depth == V8_MAX_INLINING_DEPTH) {
            position.script_offset = V8_NO_POSITION;
            break;
        }
        const struct v8_inlining *inlining = &code->inlinings.items[position.inlining];
        add_function(isolate, mixed, &inlining->function, position.script_offset, FRAME_INLINED);
        position = inlining->call;
    }
    add_function(isolate, mixed, &code->function, position.script_offset, 0);
}

static struct v8_call_key call_key(const struct walk *walk, uint64_t function)
{
    return (struct v8_call_key){.code = walk->registers.values[walk->input->arch->pc],
                                .function = function};
}

bool v8_isolate_add_recent(struct v8_isolate *isolate, struct mixed_walk *mixed,
                           const struct v8_frame *frame)
{
    return v8_recent_calls_replay(&isolate->recent, call_key(&mixed->walk, frame->bytecode),
                                  mixed) ||
           v8_recent_calls_replay(&isolate->recent, call_key(&mixed->walk, frame->closure), mixed);
}

void v8_isolate_add_compiled(struct v8_isolate *isolate, struct mixed_walk *mixed,
                             const struct v8_frame *frame, const struct v8_code *code)
{
    const struct walk *walk = &mixed->walk;
    uint32_t offset =
        walk->registers.values[walk->input->arch->pc] - !walk->is_interrupted - code->start;
    size_t first = mixed->frames->count;
    bool is_baseline = code->kind == V8_CODE_BASELINE;
    if (is_baseline)
        add_baseline(isolate, mixed, frame, code, offset);
    else
        add_optimised(isolate, mixed, frame, code, offset);
    bool is_at_call = !walk->is_interrupted &&
                      v8_returns_find(&code->returns, offset).place == V8_RETURN_IN_FRAME;
    uint64_t function = is_baseline ? frame->bytecode : frame->closure;
    if (is_at_call && function)
        v8_recent_calls_keep(&isolate->recent, call_key(walk, function), mixed, first);
}
