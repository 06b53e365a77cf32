/* For the parts of an event set: all of its events at one place, a thread or a CPU or both. */
#pragma once

#include "kernel/event_set.h"

struct place {
    int32_t pid, tid, cpu; /* as in struct open_event */
    bool waits_for_exec;
};

/** Append to the set, not yet counting. On failure nothing is added, and the error has the errno.
 */
MUST_CHECK struct error *place_open(struct event_set *set, struct place place);
/** Hand the set's descriptors from @p first on to its owner, and start them if the set counts. */
MUST_CHECK struct error *places_commit(struct event_set *set, size_t first);
void places_enable(struct event_set *set, size_t first);
/** Close the descriptors from @p first on, with all copies that threads have inherited. */
void places_close(struct event_set *set, size_t first);
/** The same for those that have this @p tid, and this @p cpu unless that is -1. */
void places_close_some(struct event_set *set, size_t first, int32_t tid, int32_t cpu);
