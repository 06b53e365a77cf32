/* The kernel's tracepoints that --off-cpu uses where it may. Like any event, they are the targets'.
 */
#pragma once

#include "os/proc.h"
#include "perf/event.h"
#include "perf/record.h"

/** Zero is none. */
struct scheduler_events {
    id_list trial_fds;   /* they stay open, as the kernel takes long to let go of a tracepoint */
    size_t woken_offset; /* in a sample of a wakeup */
};

/**
 * An event that samples as @p clock does, but at the kernel's own tick, so that no timer must be
 * set at a switch. False if there is none, or if the clock is faster and not @p may_be_slower.
 */
bool scheduler_events_tick(struct scheduler_events *events, const struct event_spec *clock,
                           bool may_be_slower, struct event_spec *out, uint64_t *period_ns);
/** An event without stacks for the wakeups of targets and by them, with the clock of @p like. */
bool scheduler_events_waking(struct scheduler_events *events, const struct event_spec *like,
                             struct event_spec *out);
/** The thread that such a @p sample wakes, or 0. @p is_by_task is false within an interrupt. */
int32_t scheduler_events_woken(const struct scheduler_events *events, const struct record *sample,
                               bool *is_by_task);
void scheduler_events_deinit(struct scheduler_events *events);
