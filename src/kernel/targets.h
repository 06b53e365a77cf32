/* What to watch. `record`, `stat` and `top` share it. */
#pragma once

#include "base/vector.h"
#include "kernel/cpus.h"

typedef VECTOR(int32_t) id_list;

/** With no pids, tids, cgroup, CPUs or `all`, the target is the command that Sonde launches. */
struct targets {
    id_list pids, tids;
    bool all;
    const char *cgroup;
    struct cpus cpus; /* empty for all */
    bool no_inherit;
};
