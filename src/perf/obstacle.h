/* When the kernel says no: the real obstacle, and the smallest remedy, with "; " between them. */
#pragma once

#include "base/error.h"
#include "perf/permissions.h"

#include <linux/perf_event.h>

enum open_target { OPEN_OWN_PROCESS, OPEN_OTHER_PROCESS, OPEN_WHOLE_CPU };

/** Explain why perf_event_open() gave the errno @p code, which the error keeps. */
MUST_CHECK struct error *obstacle_explain(int code, const char *event_name,
                                          const struct perf_event_attr *attr,
                                          enum open_target target);
/** The obstacle alone, on a machine with these @p permissions. */
MUST_CHECK struct error *obstacle_find(const struct permissions *permissions, int code,
                                       const struct perf_event_attr *attr, enum open_target target);

/** Why this process may not sample the kernel, or NULL if it may. It tries an event. */
MUST_CHECK struct error *obstacle_kernel_time(void);
/**
 * Events are first tried on Sonde itself. Where that was refused with @p error and they are meant
 * for whole CPUs, the remedy must reach further. Other errors, and NULL, pass through.
 */
MUST_CHECK struct error *obstacle_for_whole_cpus(struct error *error);
/** The part of its message that says what to do. */
const char *obstacle_remedy(const struct error *obstacle);

/** For EMFILE, where the whole job takes @p needed descriptors, or 0 if that is unknown. */
MUST_CHECK struct error *obstacle_descriptors(size_t needed);
/** The bytes that this user may lock for rings on all CPUs together, or UINT64_MAX. */
uint64_t obstacle_lockable_bytes(void);
/** For rings that need @p bytes of locked memory on each CPU, and cannot have them. */
MUST_CHECK struct error *obstacle_locked_memory(uint64_t bytes);
/** Why kernel frames can have no names, or NULL if they can. */
MUST_CHECK struct error *obstacle_kernel_addresses(void);
