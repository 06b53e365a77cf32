#include "stat/stat_run.h"

#include "base/clock.h"
#include "os/launch.h"
#include "os/proc.h"
#include "stat/stat_children.h"

#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>

struct stat_run {
    struct stat_run_settings settings;
    struct launch *launch;
    struct event_set *events;
    struct stat_children *children;       /* or NULL */
    VECTOR(struct stat_reading) previous; /* by descriptor */
    struct stat_reading presence; /* of the thread and CPU whose descriptors are being read */
    uint64_t start_ns, stop_ns;
    struct stat_times collected;
    struct stop_request request;
    bool has_command_ended;
};

static void warn(const struct stat_run *run, const char *text)
{
    run->settings.warn(run->settings.context, text);
}

static struct stat_counter *counter_of(struct stat_run *run, uint32_t event,
                                       const struct open_event *opened)
{
    const struct stat_settings *settings = run->settings.plan->settings;
    return stat_table_counter(run->settings.table,
                              (struct stat_key){.event = event,
                                                .cpu = settings->per_cpu ? opened->cpu : -1,
                                                .tid = settings->per_thread ? opened->tid : -1});
}

/* Called early and late: a thread may be gone by the end, and may not have its name at first. */
static void name_thread(const struct stat_run *run, struct stat_counter *counter,
                        const struct open_event *opened)
{
    OWNED_MEMORY char *comm = run->children
                                  ? string_copy(stat_children_name(run->children, opened->tid))
                                  : proc_read_comm(opened->pid, opened->tid);
    if (comm)
        snprintf(counter->comm, sizeof counter->comm, "%s", comm);
}

static void add_rows(struct stat_run *run, const struct open_event *opened)
{
    const struct stat_plan *plan = run->settings.plan;
    for (uint32_t event = 0; event < plan->is_supported.count; event++) {
        if (plan->is_supported.items[event] && event != plan->openings.items[opened->event].event)
            continue;
        struct stat_counter *counter = counter_of(run, event, opened);
        if (plan->settings->per_thread)
            name_thread(run, counter, opened);
    }
}

static struct stat_reading read_change(struct stat_run *run, int fd)
{
    struct stat_reading now, *previous = vector_at(&run->previous, fd);
    /* A pinned event that lost its counter reads as empty: it was wanted, and did not run. */
    if (read(fd, &now, sizeof now) != sizeof now)
        return (struct stat_reading){.enabled_ns = 1};
    /* Sums over inherited events are not taken at one instant, and can step back a little. */
    now = (struct stat_reading){.value = MAX(now.value, previous->value),
                                .enabled_ns = MAX(now.enabled_ns, previous->enabled_ns),
                                .running_ns = MAX(now.running_ns, previous->running_ns)};
    struct stat_reading change = {.value = now.value - previous->value,
                                  .enabled_ns = now.enabled_ns - previous->enabled_ns,
                                  .running_ns = now.running_ns - previous->running_ns};
    *previous = now;
    return change;
}

static void add_change(struct stat_run *run, const struct open_event *opened,
                       struct stat_reading change)
{
    struct stat_opening opening = run->settings.plan->openings.items[opened->event];
    add_rows(run, opened);
    if (opening.event == STAT_PRESENCE)
        run->presence = change;
    if (opening.event == STAT_PRESENCE || opening.event == STAT_NAMES)
        return;
    if (!opening.can_wait)
        change.enabled_ns = change.running_ns;
    else if (opened->tid >= 0 && opened->cpu >= 0)
        change.enabled_ns = run->presence.running_ns;
    change.enabled_ns = MAX(change.enabled_ns, change.running_ns);
    stat_counter_add(counter_of(run, opening.event, opened), change);
}

static void keep_counts(void *context, const struct open_event *opened)
{
    add_change(context, opened, read_change(context, opened->fd));
}

/* What a child counted is part of its descriptor's sum, which leaves the rest to the command. */
static void collect_children(struct stat_run *run)
{
    OWNED_VECTOR child_counts counts = stat_children_take(run->children);
    vector_each (count, &counts) {
        struct stat_reading *previous = vector_at(&run->previous, count->opened.fd);
        previous->value += count->reading.value;
        previous->enabled_ns += count->reading.enabled_ns;
        previous->running_ns += count->reading.running_ns;
        count->opened.tid = count->tid;
        add_change(run, &count->opened, count->reading);
    }
    const char *problem = stat_children_problem(run->children);
    if (problem)
        warn(run, problem);
}

static struct error *begin_counts(void *context, const struct open_event *opened)
{
    struct stat_run *run = context;
    *vector_at(&run->previous, opened->fd) = (struct stat_reading){0};
    return run->children ? stat_children_attach(run->children, opened) : NULL;
}

static void warn_of_gap(void *context, const struct cpu_gap *gap)
{
    OWNED_MEMORY char *text =
        string_format("CPU %d was offline, and up to %.0f ms of its work was not counted", gap->cpu,
                      (double)(gap->end_ns - gap->offline_ns) / NS_PER_MS);
    warn(context, text);
}

static uint64_t timeval_ns(struct timeval time)
{
    return timespec_ns((struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_usec * 1000});
}

static struct stat_times times_now(const struct stat_run *run)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (struct stat_times){.elapsed_ns = run->stop_ns ? run->stop_ns : monotonic_ns(),
                               .user_ns = timeval_ns(usage.ru_utime),
                               .system_ns = timeval_ns(usage.ru_stime)};
}

struct error *stat_run_create(const struct stat_run_settings *settings, struct stat_run **out)
{
    OWNED(stat_run) struct stat_run *run = NEW(struct stat_run);
    run->settings = *settings;
    const struct stat_plan *plan = settings->plan;
    launch_raise_own_descriptor_limit();
    if (plan->settings->command)
        TRY(launch_create(&(struct launch_settings){.argv = plan->settings->command},
                          &run->launch));
    if (plan->splits_children)
        TRY(stat_children_create(launch_pid(run->launch), &run->children));
    struct event_set_settings wanted = {
        .events = &plan->opened,
        .targets = &plan->settings->targets,
        .command_pid = run->launch ? launch_pid(run->launch) : 0,
        .per_cpu = plan->opens_on_each_cpu,
        .starts_later = true,
        .context = run,
        .opened = begin_counts,
        .closing = keep_counts,
        .gap = warn_of_gap,
    };
    TRY(event_set_create(&wanted, &run->events));
    if (run->events->is_inexact)
        warn(run, "threads came and went so fast that some may not be counted");
    *out = MOVE(run);
    return NULL;
}

struct error *stat_run_start(struct stat_run *run)
{
    run->collected = times_now(run);
    run->start_ns = run->collected.elapsed_ns;
    event_set_enable(run->events);
    if (run->launch)
        TRY(launch_release(run->launch));
    vector_each (opened, &run->events->open)
        add_rows(run, opened);
    return NULL;
}

enum stat_end stat_run_wait(struct stat_run *run, uint64_t elapsed_ns)
{
    uint64_t deadline = run->start_ns + MIN(elapsed_ns, UINT64_MAX - run->start_ns);
    struct pollfd watched[] = {{run->settings.signals, POLLIN},
                               {event_set_fd(run->events), POLLIN},
                               {run->launch ? launch_fd(run->launch) : -1, POLLIN},
                               {run->children ? stat_children_fd(run->children) : -1, POLLIN}};
    do {
        uint64_t now = monotonic_ns(), left = MIN(deadline - MIN(now, deadline), NS_PER_SECOND);
        struct timespec timeout = {.tv_sec = left / NS_PER_SECOND, .tv_nsec = left % NS_PER_SECOND};
        ppoll(watched, ARRAY_COUNT(watched), &timeout, NULL);
        if (run->children)
            stat_children_drain(run->children);
        OWNED(error) struct error *error = event_set_refresh(run->events);
        if (error)
            warn(run, error->message);
        run->has_command_ended = run->launch && launch_has_ended(run->launch);
        /* After that: Ctrl-C ends the command too, which is then not its own doing. */
        run->request = signals_take(run->settings.signals);
        if (run->request.signal)
            return STAT_INTERRUPTED;
        if (run->has_command_ended || event_set_has_ended(run->events))
            return STAT_TARGETS_ENDED;
    } while (monotonic_ns() < deadline);
    return STAT_GOES_ON;
}

void stat_run_stop(struct stat_run *run)
{
    event_set_disable(run->events);
    run->stop_ns = monotonic_ns();
}

uint64_t stat_run_collect(struct stat_run *run)
{
    struct stat_times now = times_now(run), before = run->collected;
    if (run->children)
        collect_children(run);
    vector_each (opened, &run->events->open)
        keep_counts(run, opened);
    stat_table_end_round(run->settings.table,
                         (struct stat_times){.elapsed_ns = now.elapsed_ns - before.elapsed_ns,
                                             .user_ns = now.user_ns - before.user_ns,
                                             .system_ns = now.system_ns - before.system_ns});
    run->collected = now;
    return now.elapsed_ns - run->start_ns;
}

int stat_run_finish(struct stat_run *run)
{
    if (run->has_command_ended && !run->request.signal)
        return launch_status(run->launch);
    if (run->launch)
        launch_end(run->launch, run->request);
    return 0;
}

void stat_run_destroy(struct stat_run *run)
{
    if (!run)
        return;
    event_set_destroy(run->events);
    stat_children_destroy(run->children);
    launch_destroy(run->launch);
    vector_free(&run->previous);
    free(run);
}
