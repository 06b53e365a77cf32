/* What to watch. `record`, `stat` and `top` share it. */
#pragma once

#include "base/vector.h"
#include "os/cpus.h"
#include "os/proc.h"

/** With no pids, tids, cgroup, CPUs or `all`, the target is the command that Sonde launches. */
struct targets {
    id_list pids, tids;
    VECTOR(char *) names; /* of processes, until targets_find_named() */
    bool all;
    bool by_thread; /* with `all` or CPUs: the threads that run now, and not the CPUs */
    const char *cgroup;
    const char *app;  /* the Android package of the pids, whose later processes join them */
    struct cpus cpus; /* empty for all */
    bool no_inherit;
    bool with_descendants; /* those of the tasks that run already */
};

void targets_deinit(struct targets *targets);

/** Processes or threads that already run. */
static inline bool targets_are_tasks(const struct targets *targets)
{
    return targets->pids.count || targets->tids.count || targets->names.count || targets->by_thread;
}

/** Whatever runs on some CPUs, or a cgroup's share of that. */
static inline bool targets_are_cpus(const struct targets *targets)
{
    return !targets_are_tasks(targets) &&
           (targets->all || targets->cgroup || cpus_next(&targets->cpus, -1) >= 0);
}

/** Otherwise a command only sets the duration. */
static inline bool targets_are_command(const struct targets *targets)
{
    return !targets_are_tasks(targets) && !targets_are_cpus(targets);
}

/** Add the pids of the processes that have one of the names. Each name must have one. */
MUST_CHECK struct error *targets_find_named(struct targets *targets);
/** Refuse chosen CPUs that do not exist, or that are all offline. */
MUST_CHECK struct error *targets_check_cpus(const struct targets *targets);
/** Open a cgroup's directory: by its path, or by its name as /proc/PID/cgroup gives it. */
MUST_CHECK struct error *targets_open_cgroup(const char *name, int *fd);
/** Append the processes that the targets have now, in no order. */
void targets_list_processes(const struct targets *targets, id_list *out);
