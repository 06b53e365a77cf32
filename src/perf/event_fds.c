#include "perf/event_fds.h"

#include "perf/obstacle.h"

#include <errno.h>
#include <sys/ioctl.h>

static struct error *explain(const struct event_set *set, const struct event_spec *spec,
                             struct event_target target)
{
    int code = errno;
    const char *cgroup = set->settings.targets->cgroup;
    if (cgroup && (code == ENOENT || code == EBADF))
        return error_new("cannot open %s on the cgroup %s: it is not under the perf_event "
                         "controller; enable any controller in its parent's cgroup.subtree_control",
                         spec->name, cgroup);
    if (target.tid < 0)
        return obstacle_explain(code, spec->name, &spec->attr, OPEN_WHOLE_CPU);
    if (targets_are_command(set->settings.targets))
        return obstacle_explain(code, spec->name, &spec->attr, OPEN_OWN_PROCESS);
    return error_wrap(obstacle_explain(code, spec->name, &spec->attr, OPEN_OTHER_PROCESS),
                      "process %d", target.pid);
}

static struct error *open_one(struct event_set *set, const struct event_spec *spec,
                              struct event_target target, int leader_fd)
{
    struct perf_event_attr attr = spec->attr;
    attr.disabled = leader_fd < 0;
    attr.enable_on_exec =
        target.waits_for_exec && leader_fd < 0 && !(set->is_paused && spec->is_pausable);
    attr.inherit = target.tid >= 0 && !set->settings.targets->no_inherit;
    int fd = set->cgroup_fd < 0
                 ? event_open(&attr, target.tid, target.cpu, leader_fd, 0)
                 : event_open(&attr, set->cgroup_fd, target.cpu, leader_fd, PERF_FLAG_PID_CGROUP);
    if (fd < 0)
        return explain(set, spec, target);
    vector_push(&set->open, (struct open_event){.fd = fd,
                                                .event = spec - set->settings.events->items,
                                                .pid = target.pid,
                                                .tid = target.tid,
                                                .cpu = target.cpu});
    if (spec->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, spec->filter) < 0)
        return error_errno("the kernel refuses the filter '%s' of %s", spec->filter, spec->name);
    return NULL;
}

struct error *event_fds_open(struct event_set *set, struct event_target target)
{
    size_t first = set->open.count, group = first;
    int leader_fd = -1;
    vector_each (spec, set->settings.events) {
        if (!spec->is_follower) {
            leader_fd = -1;
            group = set->open.count;
        }
        /* A follower whose leader does not count on this CPU is left out with it. */
        if ((spec->is_follower && leader_fd < 0) ||
            (target.cpu >= 0 && spec->cpus && !cpus_has(spec->cpus, target.cpu)))
            continue;
        struct error *error = open_one(set, spec, target, leader_fd);
        if (error && spec->is_optional && error->code != ESRCH && error->code != EMFILE) {
            error_destroy(error);
            event_fds_close(set, group);
            leader_fd = -1;
            continue;
        }
        if (error) {
            event_fds_close(set, first);
            return error;
        }
        if (!spec->is_follower)
            leader_fd = set->open.items[set->open.count - 1].fd;
    }
    return NULL;
}

struct error *event_fds_commit(struct event_set *set, size_t first)
{
    for (size_t at = first; set->settings.opened && at < set->open.count; at++)
        TRY(set->settings.opened(set->settings.context, &set->open.items[at]));
    if (set->is_enabled)
        event_fds_enable(set, first);
    return NULL;
}

void event_fds_enable(struct event_set *set, size_t first)
{
    /* Twice: a thread that is born during the call can inherit the old state, and be passed over.
     */
    for (int pass = 0; pass < 2; pass++)
        for (size_t at = first; at < set->open.count; at++) {
            const struct event_spec *spec = &set->settings.events->items[set->open.items[at].event];
            if (!spec->is_follower && !(set->is_paused && spec->is_pausable))
                ioctl(set->open.items[at].fd, PERF_EVENT_IOC_ENABLE, 0);
        }
}

void event_fds_close(struct event_set *set, size_t first)
{
    while (set->open.count > first)
        close(set->open.items[--set->open.count].fd);
}

void event_fds_close_some(struct event_set *set, size_t first, int32_t tid, int32_t cpu)
{
    size_t kept = first;
    for (size_t at = first; at < set->open.count; at++) {
        struct open_event event = set->open.items[at];
        if (event.tid == tid && (cpu < 0 || event.cpu == cpu))
            close(event.fd);
        else
            set->open.items[kept++] = event;
    }
    set->open.count = kept;
}
