/* A profile's description of one of the kernel's events. */
#pragma once

#include "profile/profile.h"

#include <linux/perf_event.h>

/** @p position tells equal events of one source apart. */
struct event event_from_attr(struct profile *profile, const char *name,
                             const struct perf_event_attr *attr, uint32_t position);
