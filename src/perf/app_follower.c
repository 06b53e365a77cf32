#include "perf/app_follower.h"

#include "base/clock.h"
#include "base/map.h"
#include "os/app_processes.h"
#include "os/target_tasks.h"
#include "perf/hotplug.h"

/* A look takes a system call for each process of the phone. */
#define LOOK_PERIOD_NS (100 * NS_PER_MS)

struct app_follower {
    uid_t user;
    uint64_t due_ns;
    struct map known; /* pids */
};

struct app_follower *app_follower_create(const struct targets *targets)
{
    if (!targets->app || targets->no_inherit)
        return NULL;
    struct app_follower *follower = NEW(struct app_follower);
    follower->user = -1;
    uid_t user;
    vector_each (pid, &targets->pids) {
        map_set(&follower->known, *pid, true);
        /* Isolated services have the higher ids. */
        if (app_processes_user(*pid, &user))
            follower->user = MIN(follower->user, user);
    }
    return follower;
}

void app_follower_destroy(struct app_follower *follower)
{
    if (follower)
        map_deinit(&follower->known);
    free(follower);
}

static struct error *adopt(struct event_set *set, int32_t pid)
{
    SCOPED(targets) struct targets newcomer = {0};
    vector_push(&newcomer.pids, pid);
    OWNED(target_tasks) struct target_tasks *tasks = NULL;
    TRY(target_tasks_create(&newcomer, 0, &tasks));
    size_t first = set->open.count;
    struct error *error = hotplug_attach_tasks(set, tasks) ?: event_fds_commit(set, first);
    if (error)
        event_fds_close(set, first);
    else
        target_tasks_take(set->tasks, tasks);
    return error;
}

struct error *app_follower_refresh(struct app_follower *follower, struct event_set *set)
{
    if (monotonic_ns() < follower->due_ns)
        return NULL;
    const char *package = set->settings.targets->app;
    OWNED_VECTOR id_list pids = {0};
    app_processes_list_started(package, follower->user, &pids);
    follower->due_ns = monotonic_ns() + LOOK_PERIOD_NS;
    vector_each (pid, &pids) {
        if (map_get(&follower->known, *pid))
            continue;
        map_set(&follower->known, *pid, true);
        TRY(error_wrap(adopt(set, *pid), "process %d of %s is left out", *pid, package));
    }
    return NULL;
}
