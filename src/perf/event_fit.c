#include "perf/event_fit.h"

#include "perf/obstacle.h"

#include <errno.h>

/* A tracepoint that could then never fire is refused instead. */
static bool may_leave_kernel_out(const struct event_spec *event)
{
    return !event->has_modifiers && !event->is_whole_cpus &&
           (event->attr.type != PERF_TYPE_TRACEPOINT ||
            !event_fires_only_in_kernel(event->attr.type, event->attr.config, event->name));
}

/* False if there is nothing left to give up for this @p code. */
static bool give_up_one_thing(const struct event_spec *event, struct perf_event_attr *attr,
                              int code)
{
    bool is_refused = code == EACCES || code == EPERM;
    if (is_refused && !attr->exclude_kernel && may_leave_kernel_out(event))
        attr->exclude_kernel = attr->exclude_hv = true;
    else if (code == EINVAL && (attr->read_format & PERF_FORMAT_LOST)) /* Linux 6.0 */
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
    else if (code == EINVAL && attr->build_id) /* Linux 5.12 */
        attr->build_id = false;
    else if (code == EINVAL && attr->ksymbol) /* Linux 5.1 */
        attr->ksymbol = false;
    else if (!is_refused && event->wants_max_precise && attr->precise_ip)
        attr->precise_ip--;
    /* Arm's PMUs take their type in the config since Linux 6.6. Before, the CPU chose the PMU. */
    else if (code == ENOENT && event_is_generic_hardware(attr) &&
             attr->config >> EVENT_PMU_TYPE_SHIFT)
        attr->config = (uint32_t)attr->config;
    else
        return false;
    return true;
}

/* The errno, or 0. */
static int try_event(const struct event_spec *event, struct perf_event_attr attr)
{
    attr.disabled = true;
    attr.enable_on_exec = false;
    int cpu = event->cpus ? cpus_next(event->cpus, -1) : -1;
    OWNED_FD int fd = event_open(&attr, event->is_whole_cpus ? -1 : 0, cpu, -1, 0);
    return fd < 0 ? errno : 0;
}

static struct error *explain_misfit(const struct event_spec *event,
                                    const struct perf_event_attr *attr, int code)
{
    /* Some PMUs cannot leave the kernel out, so the refusal before that attempt is the obstacle. */
    if (code == EINVAL && attr->exclude_kernel != event->attr.exclude_kernel &&
        attr->type >= PERF_TYPE_MAX)
        return obstacle_explain(EACCES, event->name, &event->attr, OPEN_OWN_PROCESS);
    return obstacle_explain(code, event->name, attr,
                            event->is_whole_cpus ? OPEN_WHOLE_CPU : OPEN_OWN_PROCESS);
}

struct error *event_fit(struct event_spec *event)
{
    struct perf_event_attr attr = event->attr;
    for (int code; (code = try_event(event, attr));) {
        if (!give_up_one_thing(event, &attr, code))
            return explain_misfit(event, &attr, code);
    }
    if (attr.exclude_kernel != event->attr.exclude_kernel)
        event_add_to_name(event, "u");
    event->attr = attr;
    return NULL;
}

bool event_is_unsupported(const struct error *error)
{
    return error->code == ENOENT || error->code == EOPNOTSUPP || error->code == ENODEV ||
           error->code == ENXIO || error->code == EINVAL;
}
