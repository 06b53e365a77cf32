/* A profile's description of one of the kernel's events. */
#pragma once

#include "profile/profile.h"

#include <linux/perf_event.h>

/** @p position tells equal events of one source apart. */
struct event event_from_attr(struct profile *profile, const char *name,
                             const struct perf_event_attr *attr, uint32_t position);

/** Whether it is a clock or cycles, whose samples are in proportion to time on a CPU. */
static inline bool event_stands_for_cpu_time(const struct event *event)
{
    bool is_cycles =
        event->type == PERF_TYPE_HARDWARE && (uint32_t)event->config == PERF_COUNT_HW_CPU_CYCLES;
    return !(event->flags & EVENT_OFF_CPU) && (is_cycles || event_unit(event) == UNIT_NANOSECONDS);
}
