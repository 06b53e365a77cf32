/* What the kernel has accounted to tasks that run: their CPU time, and their waits for a CPU. */
#pragma once

#include "base/map.h"
#include "os/proc.h"

struct cpu_time {
    uint64_t user_ns, system_ns;
};

/** A whole process, or with `is_thread` one of its threads. */
struct task_times {
    int32_t id;
    bool is_thread, was_read;
    struct cpu_time own, reaped; /* the latter is of a process's children that it waited for */
};

typedef VECTOR(struct task_times) task_times_list;

/** Fill in each task's times. False, with none read, if /proc does not answer within a second. */
bool task_usage_read_times(task_times_list *tasks);
/** Of the children that Sonde has waited for. */
struct cpu_time task_usage_of_reaped(void);
/** Append the descendants of the processes in @p pids, unless they are among them. */
void task_usage_add_descendants(id_list *pids);

/** What the scheduler has counted for some threads, over several looks at them. */
struct schedule_totals {
    uint64_t run_ns, runnable_ns; /* on a CPU, and waiting for one */
    struct map run_by_tid, runnable_by_tid;
};

/** Add what a thread did since the last look. False unless it is running or waits for a CPU. */
bool schedule_totals_add(struct schedule_totals *totals, int32_t pid, int32_t tid);
void schedule_totals_deinit(struct schedule_totals *totals);
