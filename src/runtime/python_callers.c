#include "runtime/python_callers.h"

#include "base/clock.h"

/* For how long a call counts after it was seen, and a change of its caller. */
#define CALL_MEMORY_NS (10 * NS_PER_SECOND)
#define CHANGE_MEMORY_NS NS_PER_SECOND
/* In a strict stack, a frame must have stood for so long to be taken on that alone. */
#define STRICT_STEADY_NS (NS_PER_SECOND / 4)

enum { MAX_FRAMES = 2048, MAX_CALLS = 1 << 15, MAX_THREADS = 4096 };
/* So many uses of a call in a strict stack each have the thread read again, for other callers. */
enum { CHECKED_USES = 32 };
enum { THREAD_PREV = 0, THREAD_NEXT = 8, THREAD_INTERP = 16 };
/* A thread's frames lie in chunks of whole pages, the first of each after a header. */
enum { CHUNK_HEADER_BYTES = 24 };

struct steady_frame {
    struct python_frame frame;
    uint64_t since_ns;        /* every read from then on has had it, and all of its callers */
    uint64_t offset_since_ns; /* and at this instruction */
};

struct python_thread {
    uint64_t state; /* its PyThreadState, or 0 */
    uint64_t read_ns, searched_ns;
    VECTOR(struct steady_frame) frames; /* outermost first */
};

void python_add_frame(mixed_frame_list *out, const struct python_code *code, uint32_t line,
                      enum frame_flag flags)
{
    if (code && !code->function)
        return;
    vector_push(out, (struct mixed_frame){.function = code ? code->function : 0,
                                          .line = code ? line : 0,
                                          .runtime = RUNTIME_PYTHON,
                                          .flags = code ? flags : 0});
}

static bool is_same(const struct python_frame *one, const struct python_frame *other)
{
    return one->address == other->address && one->cookie == other->cookie;
}

void python_callers_learn(struct python_callers *callers, const struct python_frame *frames,
                          size_t count, uint64_t time_ns)
{
    if (callers->calls.count > MAX_CALLS) {
        map_deinit(&callers->calls_by_frame);
        callers->calls.count = 0;
    }
    for (size_t i = 0; i < count && (frames[i].is_entry || i + 1 < count); i++) {
        struct python_call seen = {.seen_ns = time_ns};
        if (!frames[i].is_entry)
            seen.caller = frames[i + 1];
        uint64_t key = python_key(frames[i].address, frames[i].cookie);
        size_t index = map_get(&callers->calls_by_frame, key);
        if (index) {
            struct python_call *call = &callers->calls.items[index - 1];
            seen.changed_ns = is_same(&call->caller, &seen.caller) ? call->changed_ns : time_ns;
            seen.strict_uses = call->strict_uses;
            *call = seen;
        } else {
            vector_push(&callers->calls, seen);
            map_set(&callers->calls_by_frame, key, callers->calls.count);
        }
    }
}

static void forget_threads(struct python_callers *callers)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&callers->threads_by_tid, &position));) {
        OWNED_MEMORY struct python_thread *thread = map_entry_pointer(entry);
        vector_free(&thread->frames);
    }
    map_deinit(&callers->threads_by_tid);
}

static struct python_thread *thread_of(struct python_callers *callers, int32_t tid)
{
    struct python_thread *thread = map_get_pointer(&callers->threads_by_tid, tid);
    if (thread)
        return thread;
    if (callers->threads_by_tid.count >= MAX_THREADS)
        forget_threads(callers);
    map_set_pointer(&callers->threads_by_tid, tid, thread = NEW(struct python_thread));
    return thread;
}

/* Whether it is a chain of this thread, by its places on the native stack. */
static bool read_chain(struct python_callers *callers, struct python_codes *codes,
                       const struct python_sample *sample, uint64_t state)
{
    struct python_chain *chain = callers->chain;
    python_read_chain(&codes->python, state, chain, MAX_FRAMES);
    if (!chain->is_whole && chain->count < MAX_FRAMES)
        return false;
    uint64_t low = sample->activations[0].sp;
    uint64_t high = sample->activations[sample->activation_count - 1].end;
    for (size_t i = 0; i < chain->count; i++)
        if (chain->frames[i].anchor >= low && chain->frames[i].anchor < high)
            return true;
    return false;
}

static bool is_in_list(struct process_memory *memory, uint64_t state)
{
    uint64_t words[3];
    if (state % 8 || !process_memory_read(memory, state, words, sizeof words))
        return false;
    uint64_t prev = words[THREAD_PREV / 8], next = words[THREAD_NEXT / 8];
    return words[THREAD_INTERP / 8] &&
           (!prev || process_memory_number(memory, prev + THREAD_NEXT, 8) == state) &&
           (!next || process_memory_number(memory, next + THREAD_PREV, 8) == state);
}

/* The eval loop always has it at hand. Its thread id would be that of another pid namespace. */
static uint64_t find_state(struct python_callers *callers, struct python_codes *codes,
                           const struct python_sample *sample)
{
    struct python_values values;
    python_copy_values(&sample->activations[0], &sample->mixed->walk, &values);
    for (size_t i = 0; i < values.count; i++)
        if (is_in_list(codes->memory, values.items[i]) &&
            read_chain(callers, codes, sample, values.items[i]))
            return values.items[i];
    return 0;
}

/*
 * The thread runs on while it is read, so its innermost frames may have returned, and lie above a
 * caller that never called them. Returns how many to leave out.
 */
static size_t count_dead_frames(const struct python_chain *chain)
{
    size_t dead = 0;
    uint64_t next_on_stack = 0;
    for (size_t i = chain->count; i-- && !dead;) {
        const struct python_frame *frame = &chain->frames[i];
        bool is_in_place = !frame->size || !next_on_stack || frame->address == next_on_stack ||
                           frame->address % MEMORY_PAGE_BYTES == CHUNK_HEADER_BYTES;
        if (!is_in_place || (!frame->is_entry && i + 1 < chain->count && frame[1].is_running))
            dead = i + 1;
        next_on_stack = frame->size ? frame->address + frame->size : next_on_stack;
    }
    return dead;
}

static void keep_steady(struct python_thread *thread, const struct python_frame *frames,
                        size_t count)
{
    size_t same = 0;
    while (same < MIN(count, thread->frames.count) &&
           is_same(&thread->frames.items[same].frame, &frames[count - 1 - same]))
        same++;
    thread->frames.count = same;
    for (size_t depth = 0; depth < count; depth++) {
        struct steady_frame *steady = vector_at(&thread->frames, depth);
        if (depth >= same || steady->frame.offset != frames[count - 1 - depth].offset)
            steady->offset_since_ns = thread->read_ns;
        steady->frame = frames[count - 1 - depth];
        steady->since_ns = depth < same ? steady->since_ns : thread->read_ns;
    }
}

void python_callers_read_thread(struct python_callers *callers, struct python_codes *codes,
                                const struct python_sample *sample)
{
    struct python_thread *thread = thread_of(callers, sample->mixed->tid);
    /* A captured sample needs none. But a wait comes only once it is over, and may need this one.
     */
    if (sample->mixed->captured.size &&
        callers->missed_ns + CALL_MEMORY_NS < sample->mixed->time_ns)
        return;
    if (codes->memory->error || (thread->read_ns > sample->mixed->time_ns && !callers->wants_read))
        return;
    callers->wants_read = false;
    if (!callers->chain)
        callers->chain = memory_resize(
            NULL, 1, sizeof *callers->chain + MAX_FRAMES * sizeof(struct python_frame));
    codes->frames_ns = monotonic_ns();
    if (!thread->state || !read_chain(callers, codes, sample, thread->state)) {
        /* It may only have been torn, so the search is made once for all samples that wait. */
        if (thread->searched_ns > sample->mixed->time_ns)
            return;
        thread->searched_ns = codes->frames_ns = monotonic_ns();
        uint64_t state = find_state(callers, codes, sample);
        if (!state)
            return;
        thread->state = state;
    }
    thread->read_ns = codes->frames_ns;
    size_t dead = count_dead_frames(callers->chain), count = callers->chain->count - dead;
    const struct python_frame *frames = callers->chain->frames + dead;
    for (size_t i = 0; i < count; i++)
        python_codes_of_frame(codes, &frames[i]);
    python_callers_learn(callers, frames, count, thread->read_ns);
    if (callers->chain->is_whole)
        keep_steady(thread, frames, count);
}

static struct python_call *find_call(const struct python_callers *callers, uint64_t address,
                                     uint32_t cookie, uint64_t time_ns)
{
    size_t index = map_get(&callers->calls_by_frame, python_key(address, cookie));
    struct python_call *call = index ? &callers->calls.items[index - 1] : NULL;
    return call && call->seen_ns + CALL_MEMORY_NS > time_ns ? call : NULL;
}

bool python_callers_have_seen(const struct python_callers *callers, uint64_t address,
                              const struct python_code *code, uint64_t time_ns)
{
    return find_call(callers, address, code->cookie, time_ns);
}

static void add_caller(struct python_codes *codes, const struct python_frame *frame, bool has_line,
                       mixed_frame_list *out)
{
    const struct python_code *code = python_codes_of_frame(codes, frame);
    python_add_frame(out, code,
                     code && has_line ? python_lines_find(&code->lines, frame->offset) : 0,
                     FRAME_INEXACT);
}

/* The outer frames of an activation that stood both before and after, up to one of @p cookie. */
static void add_steady(const struct python_thread *thread, struct python_codes *codes,
                       const struct python_activation *activation, uint32_t cookie,
                       uint64_t since_ns, mixed_frame_list *out)
{
    size_t first = 0;
    while (first < thread->frames.count &&
           !python_activation_holds(activation, thread->frames.items[first].frame.anchor))
        first++;
    size_t end = first;
    for (; end < thread->frames.count; end++) {
        const struct steady_frame *steady = &thread->frames.items[end];
        if (steady->since_ns > since_ns || steady->frame.cookie == cookie ||
            (end > first && steady->frame.is_entry))
            break;
    }
    while (end-- > first)
        add_caller(codes, &thread->frames.items[end].frame,
                   thread->frames.items[end].offset_since_ns <= since_ns, out);
}

/* Whether another frame stood in its place before and after. Frames are asked about outwards. */
static bool is_displaced(const struct python_thread *thread, const struct python_frame *frame,
                         uint64_t time_ns, size_t *depth)
{
    for (; frame->size && *depth; --*depth) {
        const struct steady_frame *steady = &thread->frames.items[*depth - 1];
        if (steady->frame.size && steady->since_ns <= time_ns &&
            steady->frame.address <= frame->address)
            return frame->address - steady->frame.address < steady->frame.size &&
                   !is_same(frame, &steady->frame);
    }
    return false;
}

void python_callers_add(struct python_callers *callers, struct python_codes *codes,
                        const struct mixed_walk *mixed, const struct python_activation *activation,
                        uint64_t address, const struct python_code *code, bool is_strict,
                        mixed_frame_list *out)
{
    uint64_t time_ns = mixed->time_ns;
    const struct python_thread *thread = thread_of(callers, mixed->tid);
    size_t steady_depth = thread->read_ns > time_ns ? thread->frames.count : 0;
    uint32_t cookie = code ? code->cookie : 0;
    for (size_t depth = 0; code && depth < MAX_FRAMES; depth++) {
        struct python_call *call = find_call(callers, address, cookie, time_ns);
        if (!call ||
            (is_strict && call->changed_ns && call->changed_ns + CHANGE_MEMORY_NS > time_ns))
            break;
        if (is_strict && call->strict_uses < CHECKED_USES) {
            call->strict_uses++;
            callers->wants_read = true;
        }
        if (!call->caller.address)
            return;
        if (is_displaced(thread, &call->caller, time_ns, &steady_depth))
            break;
        add_caller(codes, &call->caller, true, out);
        address = call->caller.address;
        cookie = call->caller.cookie;
    }
    callers->wants_read = true;
    callers->missed_ns = monotonic_ns();
    if (code)
        python_add_frame(out, NULL, 0, 0);
    if (thread->read_ns > time_ns)
        add_steady(thread, codes, activation, cookie,
                   time_ns - MIN(time_ns, is_strict ? STRICT_STEADY_NS : 0), out);
}

void python_callers_deinit(struct python_callers *callers)
{
    forget_threads(callers);
    map_deinit(&callers->calls_by_frame);
    vector_free(&callers->calls);
    free(callers->chain);
}
