/*
 * Keeps a set's events on the CPUs that it wants, as those come and go. Events on threads survive
 * that, so they are opened on every CPU that is present. Those on CPUs die in silence.
 */
#pragma once

#include "perf/event_fds.h"

/** Open the set's events, for event_fds_commit(), and set its `hotplug`. */
MUST_CHECK struct error *hotplug_open(struct event_set *set);
void hotplug_destroy(struct hotplug *hotplug);

/** Whether there is any CPU whose coming or going would need a refresh. */
bool hotplug_needs_watching(const struct event_set *set);
MUST_CHECK struct error *hotplug_refresh(struct event_set *set);
/** Report the gaps of CPUs that left and have not come back. */
void hotplug_end_gaps(struct event_set *set);
/** Open the events on more tasks, on the CPUs where the others have them. For event_fds_commit().
 */
MUST_CHECK struct error *hotplug_attach_tasks(struct event_set *set,
                                              const struct target_tasks *tasks);
