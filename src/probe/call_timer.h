/*
 * Pairs the probes at which calls begin and end. A call is known by its place on the stack and its
 * return address, so recursion, exceptions and coroutines leave no wrong pair.
 */
#pragma once

#include "base/map.h"
#include "perf/record.h"
#include "probe/call_points.h"

/** A probe of one kind of span. */
struct timing_probe {
    struct call_point point;
    uint32_t kind; /* an index of `names` */
    bool is_go;
};

struct timing_gaps {
    uint64_t abandoned; /* they never came to a return */
    uint64_t cut_short; /* they were timed up to a jump */
};

/** Set the first three fields, and leave the rest zero. */
struct call_timer {
    const char *const *names;
    void *context;
    void (*emit)(void *context, const struct record *record); /* spans and notes */

    struct map open_calls;
    size_t open_count;
    VECTOR(struct timing_gaps) gaps; /* by kind */
};

/** Ask for what the samples of its probes must hold. */
void call_timer_ask(struct perf_event_attr *attr);
/** Take such a sample. A call that was open at @p blind_ns may have ended unseen. */
void call_timer_take(struct call_timer *timer, const struct timing_probe *probe,
                     const struct record *sample, uint64_t blind_ns);
/** Close the calls of a process that has ended, or with a @p pid of -1 of all. */
void call_timer_forget(struct call_timer *timer, int32_t pid);
/** Close all calls, and say which could not be timed. */
void call_timer_finish(struct call_timer *timer);
void call_timer_deinit(struct call_timer *timer);
