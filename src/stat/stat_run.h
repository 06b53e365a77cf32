/* One run of `stat`: counters on the targets, and the command if there is one. */
#pragma once

#include "os/signals.h"
#include "perf/event_set.h"
#include "stat/stat_plan.h"
#include "stat/stat_table.h"

struct stat_run_settings {
    const struct stat_plan *plan;
    struct stat_table *table; /* takes the counts */
    int signals;              /* from signals_watch() */
    void *context;
    /** Told of what makes the counts incomplete. */
    void (*warn)(void *context, const char *text);
};

enum stat_end { STAT_GOES_ON, STAT_TARGETS_ENDED, STAT_INTERRUPTED };

struct stat_run;

/** Open everything. Nothing runs or counts yet. */
MUST_CHECK struct error *stat_run_create(const struct stat_run_settings *settings,
                                         struct stat_run **out);
MUST_CHECK struct error *stat_run_start(struct stat_run *run);
/** Follow the CPUs until the run is over, or @p elapsed_ns have passed since its start. */
enum stat_end stat_run_wait(struct stat_run *run, uint64_t elapsed_ns);
/** Stop counting. */
void stat_run_stop(struct stat_run *run);
/** End a round of the table with what was counted since the last. Gives the time since the start.
 */
uint64_t stat_run_collect(struct stat_run *run);
/** End the command. Gives its status if it ended by itself, or else 0. */
int stat_run_finish(struct stat_run *run);
void stat_run_destroy(struct stat_run *run);
DEFINE_OWNED(stat_run)
