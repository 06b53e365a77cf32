/* Opens a set's events on running threads, so that each has them once, whenever it was born. */
#pragma once

#include "perf/event_fds.h"

struct attach_settings {
    const struct target_tasks *tasks;
    const struct cpus *cpus; /* NULL for "any CPU" */
    bool with_descendants;   /* see target_tasks_list() */
    bool waits_for_exec;     /* the one thread is a command that cannot have begun */
};

/** Append to the set, for event_fds_commit(). */
MUST_CHECK struct error *attach_threads(struct event_set *set,
                                        const struct attach_settings *settings);
