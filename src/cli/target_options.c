#include "cli/target_options.h"

struct error *option_cpus(const char *text, void *target)
{
    struct cpus more;
    TRY(cpus_parse(text, &more));
    for (int cpu = -1; (cpu = cpus_next(&more, cpu)) >= 0;)
        cpus_add(target, cpu);
    return NULL;
}

const struct option_spec target_options[] = {TARGET_OPTIONS(0), {0}};

struct error *targets_check(const struct targets *targets)
{
    const char *tasks = targets->pids.count ? "-p" : "-t";
    if (targets_are_tasks(targets) && targets->all)
        return error_usage("-a and %s exclude each other", tasks);
    if (targets_are_tasks(targets) && targets->cgroup)
        return error_usage("--cgroup and %s exclude each other", tasks);
    return NULL;
}
