#include "kernel/event.h"

#include "kernel/obstacle.h"

#include <errno.h>
#include <sys/syscall.h>

struct error *event_list_parse(struct event_list *list, const char *text)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES};
    if (strcmp(text, "cpu-clock") == 0)
        attr =
            (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    else if (strcmp(text, "cycles") != 0)
        return error_usage("unknown event '%s'", text);
    vector_push(list, (struct event_spec){string_copy(text), attr});
    return NULL;
}

void event_list_deinit(struct event_list *list)
{
    vector_each (event, list) {
        free(event->name);
        free(event->cpus);
        free(event->filter);
    }
    vector_free(list);
}

bool event_counts_time(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

int event_open(struct perf_event_attr *attr, int pid, int cpu, int group_fd, unsigned long flags)
{
    attr->size = sizeof *attr;
    return syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC);
}

/* False if there is nothing left to give up for this @p code. */
static bool give_up_one_thing(const struct event_spec *event, struct perf_event_attr *attr,
                              int code)
{
    if ((code == EACCES || code == EPERM) && !attr->exclude_kernel && !event->has_modifiers)
        attr->exclude_kernel = attr->exclude_hv = true;
    else if (code == EINVAL && (attr->read_format & PERF_FORMAT_LOST)) /* Linux 6.0 */
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
    else if (code == EINVAL && attr->build_id) /* Linux 5.12 */
        attr->build_id = false;
    else
        return false;
    return true;
}

struct error *event_fit(struct event_spec *event)
{
    struct perf_event_attr attr = event->attr;
    for (;;) {
        struct perf_event_attr trial = attr;
        trial.disabled = true;
        trial.enable_on_exec = false;
        OWNED_FD int fd =
            event_open(&trial, 0, event->cpus ? cpus_next(event->cpus, -1) : -1, -1, 0);
        if (fd >= 0)
            break;
        int code = errno;
        if (!give_up_one_thing(event, &attr, code))
            return obstacle_explain(code, event->name, &attr, OPEN_OWN_PROCESS);
    }
    if (attr.exclude_kernel != event->attr.exclude_kernel) {
        OWNED_MEMORY char *name = event->name;
        event->name = string_format("%s:u", name);
    }
    event->attr = attr;
    return NULL;
}

bool event_is_unsupported(const struct error *error)
{
    return error->code == ENOENT || error->code == EOPNOTSUPP || error->code == ENODEV ||
           error->code == ENXIO || error->code == EINVAL;
}
