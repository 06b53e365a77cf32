/* Which events `stat` opens for those that were asked for, and how. */
#pragma once

#include "os/targets.h"
#include "perf/event.h"

struct stat_settings {
    char *const *command; /* NULL for none */
    struct targets targets;
    struct event_list events; /* empty for the default set */
    bool is_detailed;         /* add the caches */
    bool per_cpu, per_thread;
    bool has_intervals;
};

struct stat_opening {
    uint32_t event; /* among those asked for, or STAT_PRESENCE or STAT_NAMES */
    bool can_wait;  /* it may be enabled without running, for want of a counter */
};

/**
 * An event on a thread and one CPU is enabled while the thread runs on any CPU, which would pass
 * for multiplexing. This event never waits, so its running time is the thread's time on that CPU.
 */
#define STAT_PRESENCE UINT32_MAX
#define STAT_NAMES (UINT32_MAX - 1)

struct stat_plan {
    const struct stat_settings *settings;
    VECTOR(bool) is_supported; /* for each event asked for */
    struct event_list opened;  /* its items share what they point to with the settings' */
    VECTOR(struct stat_opening) openings; /* for each of those */
    /** Set where an event is unsupported for want of the kernel's share. */
    struct error *kernel_obstacle;
    bool opens_on_each_cpu;
    bool splits_children; /* the threads that a command starts get counts of their own */
};

/** Add the default events to @p settings, and fit all. @p settings must outlive the plan. */
MUST_CHECK struct error *stat_plan_init(struct stat_plan *plan, struct stat_settings *settings);
void stat_plan_deinit(struct stat_plan *plan);
