#include "pipeline/watched_stacks.h"

#include "base/clock.h"
#include "base/map.h"
#include "os/time_namespace.h"
#include "perf/watchpoint.h"

enum {
    MAX_THREADS = 64,
    MAX_MISSES = 4, /* then the anchor is too far out for this thread's samples to reach */
    /* Between two watchpoints on a thread. It doubles after each one that completes no stack. */
    MIN_PAUSE_MS = 10,
    MAX_PAUSE_MS = 320,
    IDLE_MS = 2000,
};

struct watched_thread {
    int32_t pid, tid;
    struct watchpoint *watchpoint; /* or NULL */
    uint64_t anchor;               /* from the latest stack that stayed cut; 0 once it is handled */
    unsigned misses;               /* stacks that it left cut, less those that it completed */
    bool has_completed;
    uint64_t pause_ms, armed_ns, used_ns;
};

struct watched_stacks {
    int clock;
    struct map threads_by_tid;
};

struct watched_stacks *watched_stacks_create(int clock)
{
    struct watched_stacks *stacks = NEW(struct watched_stacks);
    stacks->clock = clock;
    return stacks;
}

static void drop_watchpoint(struct watched_thread *thread)
{
    watchpoint_cancel(thread->watchpoint);
    watchpoint_release(MOVE(thread->watchpoint));
}

void watched_stacks_destroy(struct watched_stacks *stacks)
{
    if (!stacks)
        return;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&stacks->threads_by_tid, &position));) {
        drop_watchpoint(map_entry_pointer(entry));
        free(map_entry_pointer(entry));
    }
    map_deinit(&stacks->threads_by_tid);
    free(stacks);
}

void watched_stacks_prepare(struct watched_stacks *stacks, struct raw_batch *batch)
{
    batch->wants_anchors = true;
    for (size_t i = 0; stacks->threads_by_tid.count && i < batch->sample_count; i++) {
        struct raw_sample *raw = &batch->samples[i];
        if (!raw->wants_stack || raw->record.sample.was_not_caught)
            continue;
        struct watched_thread *thread = map_get_pointer(&stacks->threads_by_tid, raw->record.tid);
        if (thread && thread->watchpoint &&
            watchpoint_state_at(thread->watchpoint, raw->record.time_ns) == WATCHPOINT_UNWRITTEN)
            raw->watchpoint = watchpoint_retain(thread->watchpoint);
    }
}

static void note_sample(struct watched_stacks *stacks, const struct raw_sample *raw)
{
    const struct record *record = &raw->record;
    struct watched_thread *thread = map_get_pointer(&stacks->threads_by_tid, record->tid);
    if (!thread && raw->anchor && stacks->threads_by_tid.count < MAX_THREADS) {
        thread = NEW(struct watched_thread);
        *thread = (struct watched_thread){.tid = record->tid, .pause_ms = MIN_PAUSE_MS};
        map_set_pointer(&stacks->threads_by_tid, record->tid, thread);
    }
    if (!thread)
        return;
    if (raw->anchor) {
        thread->pid = record->pid;
        thread->anchor = raw->anchor;
        thread->used_ns = record->time_ns;
    }
    if (raw->was_completed) {
        thread->has_completed = true;
        thread->misses -= thread->misses > 0;
        thread->used_ns = record->time_ns;
    } else if (raw->watchpoint && raw->user.stop == STOP_COPY_ENDED) {
        thread->misses++;
    }
}

void watched_stacks_collect(struct watched_stacks *stacks, struct raw_batch *batch)
{
    for (size_t i = 0; i < batch->sample_count; i++) {
        struct raw_sample *raw = &batch->samples[i];
        if (LIKELY(!raw->watchpoint && !raw->anchor))
            continue;
        note_sample(stacks, raw);
        watchpoint_release(MOVE(raw->watchpoint));
        raw->anchor = 0;
        raw->was_completed = false;
    }
}

static bool needs_new_watchpoint(const struct watched_thread *thread, uint64_t now)
{
    if (!thread->anchor || now - thread->armed_ns < thread->pause_ms * NS_PER_MS)
        return false;
    return !thread->watchpoint || thread->misses >= MAX_MISSES ||
           watchpoint_state_at(thread->watchpoint, now) == WATCHPOINT_ENDED;
}

static void move_watchpoint(struct watched_thread *thread, int clock, uint64_t now)
{
    bool was_wasted = thread->watchpoint && !thread->has_completed;
    thread->pause_ms = was_wasted ? MIN(2 * thread->pause_ms, MAX_PAUSE_MS) : MIN_PAUSE_MS;
    drop_watchpoint(thread);
    thread->watchpoint = watchpoint_create(&(struct watchpoint_settings){
        .pid = thread->pid, .tid = thread->tid, .address = thread->anchor, .clock = clock});
    thread->armed_ns = now;
    thread->misses = 0;
    thread->has_completed = false;
}

/* One that hangs in a read stays in the table, which so bounds the threads that are left behind. */
static bool is_idle(const struct watched_thread *thread, uint64_t now)
{
    return now - thread->used_ns > IDLE_MS * NS_PER_MS &&
           (!thread->watchpoint || watchpoint_has_started(thread->watchpoint));
}

void watched_stacks_update(struct watched_stacks *stacks)
{
    if (LIKELY(!stacks->threads_by_tid.count))
        return;
    uint64_t now = perf_clock_ns(stacks->clock);
    struct watched_thread *idle = NULL;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&stacks->threads_by_tid, &position));) {
        struct watched_thread *thread = map_entry_pointer(entry);
        if (is_idle(thread, now))
            idle = thread;
        else if (needs_new_watchpoint(thread, now))
            move_watchpoint(thread, stacks->clock, now);
        thread->anchor = 0;
    }
    if (idle) {
        map_set(&stacks->threads_by_tid, idle->tid, 0);
        drop_watchpoint(idle);
        free(idle);
    }
}
