#include "cli/target_options.h"

static struct error *parse_cpus(const char *text, void *target)
{
    struct cpus more;
    TRY(cpus_parse(text, &more));
    for (int cpu = -1; (cpu = cpus_next(&more, cpu)) >= 0;)
        cpus_add(target, cpu);
    return NULL;
}

#define AT(field) offsetof(struct targets, field)

/* perf's --pid is not among them: in `record` it belongs to the scope. */
const struct option_spec target_options[] = {
    {"process", 'p', "PID,...", option_id_list, AT(pids), "running processes, with all threads"},
    {"tid", 't', "TID,...", option_id_list, AT(tids), "running threads"},
    {"all-cpus", 'a', NULL, option_flag, AT(all), "everything that runs"},
    {"cgroup", 'G', "PATH", option_text, AT(cgroup), "what runs in a cgroup or below it"},
    {"cpu", 'C', "CPUS", parse_cpus, AT(cpus), "only these CPUs, as in 0,2-3; alone it implies -a"},
    {"no-inherit", 'i', NULL, option_flag, AT(no_inherit),
     "leave out new threads and child processes"},
    {0},
};

struct error *targets_settle(const struct targets *targets)
{
    const char *tasks = targets->pids.count ? "-p" : "-t";
    if (targets_are_tasks(targets) && targets->all)
        return error_usage("-a and %s exclude each other", tasks);
    if (targets_are_tasks(targets) && targets->cgroup)
        return error_usage("--cgroup and %s exclude each other", tasks);
    return NULL;
}
