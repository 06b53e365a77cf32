/*
 * Measures what the command, or the processes and threads that were attached to, used while they
 * were sampled. It goes by the kernel's accounting, which owes nothing to the samples.
 */
#pragma once

#include "os/targets.h"
#include "os/task_usage.h"

/** Over all runs. */
struct measured_usage {
    bool is_known;
    bool is_partial; /* a target ended, and took along what it had used since the last look */
    uint64_t wall_ns;
    struct cpu_time cpu;
    uint64_t children_ns;     /* more CPU time: of descendants, where some were not followed */
    uint64_t blocked_ns;      /* at least so long, no thread ran or waited for a CPU */
    id_list earlier_children; /* descendants that ran before the recording, and are no targets */
};

struct tree_times {
    struct cpu_time own, all; /* of the targets, and with their descendants */
};

/** Zero measures nothing. */
struct usage_meter {
    struct measured_usage total;

    /* The present run. */
    const struct targets *targets; /* NULL between runs */
    int32_t command_pid;           /* 0 unless the command is the target */
    id_list pids;
    uint64_t start_ns, due_ns, last_ns;
    struct tree_times first, last;
    struct schedule_totals schedule;
    bool was_seen_blocked;
};

/** Begin a run, once sampling is on and before the command, if any, is released. */
void usage_meter_start(struct usage_meter *meter, const struct targets *targets,
                       int32_t command_pid);
/** The monotonic time at which usage_meter_step() has work. Looks grow ever rarer. */
uint64_t usage_meter_due_ns(const struct usage_meter *meter);
void usage_meter_step(struct usage_meter *meter);
/** End the run, if there is one, while sampling is still on. */
void usage_meter_stop(struct usage_meter *meter, bool is_command_reaped);
void usage_meter_deinit(struct usage_meter *meter);
