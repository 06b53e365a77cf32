#include "cli/target_options.h"

#include "base/text.h"

#define BLANKS " \t\r\n"

/* A name may have blanks in it, so only numbers are split at them. */
struct error *option_processes(const char *text, void *target)
{
    struct targets *targets = target;
    if (!text[strspn(text, BLANKS)])
        return error_usage("the list of processes is empty");
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        if (!item[strspn(item, "0123456789" BLANKS)])
            TRY(option_id_list(item, &targets->pids));
        else
            vector_push(&targets->names, string_copy(item));
    }
    return NULL;
}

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
    const char *tasks = targets->pids.count || targets->names.count ? "-p" : "-t";
    if (targets->with_descendants && !targets_are_tasks(targets))
        return error_usage("--descendants needs -p");
    if (targets_are_tasks(targets) && targets->all)
        return error_usage("-a and %s exclude each other", tasks);
    if (targets_are_tasks(targets) && targets->cgroup)
        return error_usage("--cgroup and %s exclude each other", tasks);
    return NULL;
}
