#include "kernel/event_set.h"

#include "kernel/obstacle.h"

#include <errno.h>
#include <sys/ioctl.h>

static struct error *open_on_command(struct event_set *set, int cpu)
{
    const struct event_set_settings *settings = &set->settings;
    vector_each (spec, settings->events) {
        struct perf_event_attr attr = spec->attr;
        attr.disabled = attr.enable_on_exec = true;
        attr.inherit = !settings->targets->no_inherit;
        struct open_event event = {event_open(&attr, settings->command_pid, cpu, -1, 0),
                                   spec - settings->events->items, settings->command_pid,
                                   settings->command_pid, cpu};
        if (event.fd < 0)
            return obstacle_explain(errno, spec->name, &attr, OPEN_OWN_PROCESS);
        vector_push(&set->open, event);
        if (settings->opened)
            TRY(settings->opened(settings->context, &event));
    }
    return NULL;
}

struct error *event_set_create(const struct event_set_settings *settings, struct event_set **out)
{
    OWNED(event_set) struct event_set *set = NEW(struct event_set);
    set->settings = *settings;
    struct cpus online;
    TRY(cpus_read("online", &online));
    if (!settings->per_cpu)
        TRY(open_on_command(set, -1));
    for (int cpu = -1; settings->per_cpu && (cpu = cpus_next(&online, cpu)) >= 0;)
        TRY(open_on_command(set, cpu));
    *out = MOVE(set);
    return NULL;
}

void event_set_disable(struct event_set *set)
{
    vector_each (event, &set->open)
        ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_destroy(struct event_set *set)
{
    if (!set)
        return;
    vector_each (event, &set->open)
        close(event->fd);
    vector_free(&set->open);
    free(set);
}
