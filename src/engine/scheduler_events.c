#include "engine/scheduler_events.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "binary/kallsyms.h"
#include "engine/sampling.h"
#include "perf/ring.h"
#include "perf/trace_format.h"
#include "perf/tracefs.h"

#include <sys/ioctl.h>

/* In the common_flags of every tracepoint: hard, soft and non-maskable interrupts. */
enum { FLAGS_OFFSET = 2, INTERRUPT_FLAGS = 0x08 | 0x10 | 0x40 };

/* It sets the tracepoint of @p event. */
static bool try_tracepoint(struct scheduler_events *events, int tracefs_fd, const char *path,
                           const char *filter, struct event_spec *event)
{
    event->attr.type = PERF_TYPE_TRACEPOINT;
    event->attr.config = tracefs_read_id(tracefs_fd, path);
    struct perf_event_attr attr = event->attr;
    attr.disabled = true;
    int fd = attr.config ? event_open(&attr, 0, -1, -1, 0) : -1;
    if (fd < 0)
        return false;
    vector_push(&events->trial_fds, fd);
    if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
        return false;
    event->name = string_copy(path);
    event->filter = filter ? string_copy(filter) : NULL;
    return true;
}

static bool has_tickless_cpus(void)
{
    struct cpus cpus;
    return !error_discard(cpus_read("nohz_full", &cpus)) && cpus_count(&cpus);
}

/* A sample begins in the tick's own frames, which only their names tell from the others. */
static bool shows_kernel_names(void)
{
    SCOPED(kallsyms) struct kallsyms kallsyms = {0};
    kallsyms_init_running(&kallsyms);
    return kallsyms.start.stext;
}

bool scheduler_events_tick(struct scheduler_events *events, const struct event_spec *clock,
                           bool may_be_slower, struct event_spec *out, uint64_t *period_ns)
{
    /* The first takes Linux 6.9. The second is also passed, in vain, at each switch. */
    static const char *const ticks[][2] = {
        {"timer/hrtimer_expire_entry", "function.function == tick_nohz_handler"},
        {"rcu/rcu_utilization", "s == \"Start scheduler-tick\""}};
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    uint64_t tick_ns = tick.tv_nsec, wanted_ns = sampling_period_ns(&clock->attr);
    /* The default rate is one below a round number. */
    uint64_t count = (wanted_ns + wanted_ns / 64) / tick_ns;
    OWNED_FD int tracefs_fd = -1;
    if ((!count && !may_be_slower) || !(clock->attr.sample_type & PERF_SAMPLE_CALLCHAIN) ||
        clock->attr.exclude_callchain_kernel || has_tickless_cpus() ||
        error_discard(tracefs_open(&tracefs_fd)) || !shows_kernel_names())
        return false;
    *out = (struct event_spec){.attr = clock->attr, .is_pausable = true};
    out->attr.freq = false;
    out->attr.sample_period = MAX(count, 1);
    out->attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
    *period_ns = out->attr.sample_period * tick_ns;
    for (size_t i = 0; i < ARRAY_COUNT(ticks); i++)
        if (try_tracepoint(events, tracefs_fd, ticks[i][0], ticks[i][1], out))
            return true;
    return false;
}

/* 0 if there is none. */
static size_t find_woken_offset(int tracefs_fd)
{
    OWNED_MEMORY char *text =
        file_read_text("/proc/self/fd/%d/events/sched/sched_waking/format", tracefs_fd);
    if (!text)
        return 0;
    struct trace_format *format =
        trace_format_create((struct span){(const uint8_t *)text, strlen(text)});
    size_t offset = 0;
    vector_each (field, &format->fields)
        if (strcmp(field->name, "pid") == 0)
            offset = field->offset;
    trace_format_destroy(format);
    return offset;
}

/* The kernel also gives the woken task's events a sample, whose stack would be a stranger's. */
bool scheduler_events_waking(struct scheduler_events *events, const struct event_spec *like,
                             struct event_spec *out)
{
    OWNED_FD int tracefs_fd = -1;
    if (error_discard(tracefs_open(&tracefs_fd)))
        return false;
    *out = (struct event_spec){.attr = {.sample_period = 1,
                                        .sample_type = RING_SAMPLE_FIELDS | PERF_SAMPLE_RAW,
                                        .sample_id_all = true,
                                        .read_format = like->attr.read_format,
                                        .use_clockid = true,
                                        .clockid = like->attr.clockid}};
    events->woken_offset = find_woken_offset(tracefs_fd);
    return events->woken_offset &&
           try_tracepoint(events, tracefs_fd, "sched/sched_waking", NULL, out);
}

int32_t scheduler_events_woken(const struct scheduler_events *events, const struct record *sample,
                               bool *is_by_task)
{
    struct cursor flags = cursor_over(span_from(sample->parts[PART_RAW], FLAGS_OFFSET)),
                  woken = cursor_over(span_from(sample->parts[PART_RAW], events->woken_offset));
    *is_by_task = sample->tid > 0 && !(cursor_u8(&flags) & INTERRUPT_FLAGS);
    return (int32_t)cursor_u32(&woken);
}

void scheduler_events_deinit(struct scheduler_events *events)
{
    vector_each (fd, &events->trial_fds)
        close(*fd);
    vector_free(&events->trial_fds);
}
