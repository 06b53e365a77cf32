/* The single waits of a profile, with their slices joined, and what each thread did when. */
#pragma once

#include "profile/names.h"
#include "profile/wait.h"

struct logged_wait {
    uint64_t start_ns, end_ns, runnable_ns;
    struct waker waker;
    thread_id thread;
    stack_id stack;
    uint32_t stop;
};

/** A sample of time. One that is no single stretch starts where it ends. */
struct activity {
    uint64_t end_ns, start_ns, period;
    stack_id stack;
    bool is_blocked;
};

typedef VECTOR(struct activity) activity_list;

struct thread_log {
    activity_list activities;
    size_t last_wait; /* plus one */
};

/** Set `profile`, and leave the rest zero. */
struct wait_log {
    const struct profile *profile;
    VECTOR(struct logged_wait) waits;
    VECTOR(struct thread_log) threads;
    struct map threads_by_tid; /* plus one */
    bool has_ended_wait, has_wakeup;
};

void wait_log_add(struct wait_log *log, const struct sample *sample);
struct sink wait_log_sink(struct wait_log *log);
/** After the last sample: put the longest waits first. */
void wait_log_finish(struct wait_log *log);
/**
 * The deepest stack in which the waker spent most of the @p wait, or 0. It shows who held a lock
 * even if that function has returned by the wakeup, as it has after a tail call.
 */
stack_id wait_log_meanwhile(const struct wait_log *log, struct names *names,
                            const struct logged_wait *wait);
void wait_log_deinit(struct wait_log *log);
