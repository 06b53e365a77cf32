/* Fits an event to what this kernel, and this user, can have. */
#pragma once

#include "perf/event.h"

/**
 * Try the event on Sonde itself, and give up what this kernel or user cannot have and nobody asked
 * for: the kernel's share, build ids, loss counts. The error names the obstacle, and has its errno.
 */
MUST_CHECK struct error *event_fit(struct event_spec *event);
/** Whether an error of event_fit() means that this machine has no such event. */
bool event_is_unsupported(const struct error *error);
