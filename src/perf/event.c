#include "perf/event.h"

#include "base/text.h"
#include "perf/trace_format.h"

#include <sys/syscall.h>

struct error *event_list_filter(struct event_list *list, size_t first, const char *filter)
{
    bool is_used = false;
    for (size_t at = first; at < list->count; at++) {
        struct event_spec *event = &list->items[at];
        if (event->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        OWNED_MEMORY char *before = event->filter;
        event->filter =
            before ? string_format("(%s) && (%s)", before, filter) : string_copy(filter);
        is_used = true;
    }
    return is_used ? NULL : error_usage("it must follow an -e that names a tracepoint");
}

void event_list_deinit(struct event_list *list)
{
    vector_each (event, list) {
        free(event->name);
        free(event->cpus);
        free(event->filter);
        trace_format_destroy(event->format);
    }
    vector_free(list);
}

void event_confine(struct event_spec *event, const struct cpus *chosen)
{
    if (!event->cpus)
        event->cpus = memory_copy(chosen, sizeof *chosen);
    for (size_t word = 0; word < ARRAY_COUNT(chosen->bits); word++)
        event->cpus->bits[word] &= chosen->bits[word];
}

size_t event_name_length(const char *name)
{
    size_t whole = strlen(name), length = whole;
    while (length && strchr(EVENT_MODIFIERS, name[length - 1]))
        length--;
    if (length && name[length - 1] == ':')
        return length - 1;
    return length && name[length - 1] == '/' ? length : whole;
}

void event_add_to_name(struct event_spec *event, const char *modifiers)
{
    OWNED_MEMORY char *name = event->name;
    bool needs_colon = !name[event_name_length(name)] && !text_ends_with(name, "/");
    event->name = string_format("%s%s%s", name, needs_colon ? ":" : "", modifiers);
}

bool event_is_generic_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

/* Of the tracepoints, only those of system calls are raised with the user's registers. */
bool event_fires_only_in_kernel(uint32_t type, uint64_t config, const char *name)
{
    if (type == PERF_TYPE_TRACEPOINT)
        return !text_starts_with(name, "syscalls:");
    return type == PERF_TYPE_SOFTWARE &&
           (config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS ||
            config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

bool event_counts_time(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

int event_open(struct perf_event_attr *attr, int pid, int cpu, int group_fd, unsigned long flags)
{
    attr->size = sizeof *attr;
    /* Newer kernels want privilege for a chain that may hold their frames, whatever is sampled. */
    attr->exclude_callchain_kernel |= attr->exclude_kernel;
    return syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC);
}
