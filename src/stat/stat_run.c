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
    struct stat_heirs *heirs;             /* or NULL */
    VECTOR(struct stat_reading) previous; /* by descriptor */
    struct stat_reading presence;         /* of the place whose descriptors are being read */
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
                                       const struct open_event *place)
{
    const struct stat_settings *settings = run->settings.plan->settings;
    return stat_table_counter(run->settings.table,
                              (struct stat_key){event, settings->per_cpu ? place->cpu : -1,
                                                settings->per_thread ? place->tid : -1});
}

/* Called early and late: a thread may be gone by the end, and may not have its name at first. */
static void name_thread(const struct stat_run *run, struct stat_counter *counter,
                        const struct open_event *place)
{
    OWNED_MEMORY char *comm = run->heirs ? string_copy(stat_heirs_name(run->heirs, place->tid))
                                         : proc_read_comm(place->pid, place->tid);
    if (comm)
        snprintf(counter->comm, sizeof counter->comm, "%s", comm);
}

static void add_rows(struct stat_run *run, const struct open_event *place)
{
    const struct stat_plan *plan = run->settings.plan;
    for (uint32_t event = 0; event < plan->is_supported.count; event++) {
        if (plan->is_supported.items[event] && event != plan->openings.items[place->event].event)
            continue;
        struct stat_counter *counter = counter_of(run, event, place);
        if (plan->settings->per_thread)
            name_thread(run, counter, place);
    }
}

static struct stat_reading read_change(struct stat_run *run, int fd)
{
    struct stat_reading now, *previous = vector_at(&run->previous, fd);
    /* A pinned event that lost its counter reads as empty: it was wanted, and did not run. */
    if (read(fd, &now, sizeof now) != sizeof now)
        return (struct stat_reading){.enabled_ns = 1};
    /* Sums over inherited events are not taken at one instant, and can step back a little. */
    now = (struct stat_reading){MAX(now.value, previous->value),
                                MAX(now.enabled_ns, previous->enabled_ns),
                                MAX(now.running_ns, previous->running_ns)};
    struct stat_reading change = {now.value - previous->value,
                                  now.enabled_ns - previous->enabled_ns,
                                  now.running_ns - previous->running_ns};
    *previous = now;
    return change;
}

static void add_change(struct stat_run *run, const struct open_event *place,
                       struct stat_reading change)
{
    struct stat_opening opening = run->settings.plan->openings.items[place->event];
    add_rows(run, place);
    if (opening.event == STAT_PRESENCE)
        run->presence = change;
    if (opening.event == STAT_PRESENCE || opening.event == STAT_NAMES)
        return;
    if (!opening.can_wait)
        change.enabled_ns = change.running_ns;
    else if (place->tid >= 0 && place->cpu >= 0)
        change.enabled_ns = run->presence.running_ns;
    change.enabled_ns = MAX(change.enabled_ns, change.running_ns);
    stat_counter_add(counter_of(run, opening.event, place), change);
}

static void keep_counts(void *context, const struct open_event *place)
{
    add_change(context, place, read_change(context, place->fd));
}

/* What an heir counted is part of its descriptor's sum, which leaves the rest to the command. */
static void collect_heirs(struct stat_run *run)
{
    OWNED_VECTOR heir_counts counts = stat_heirs_take(run->heirs);
    vector_each (count, &counts) {
        struct stat_reading *previous = vector_at(&run->previous, count->place.fd);
        previous->value += count->reading.value;
        previous->enabled_ns += count->reading.enabled_ns;
        previous->running_ns += count->reading.running_ns;
        count->place.tid = count->tid;
        add_change(run, &count->place, count->reading);
    }
    const char *problem = stat_heirs_problem(run->heirs);
    if (problem)
        warn(run, problem);
}

static struct error *begin_counts(void *context, const struct open_event *place)
{
    struct stat_run *run = context;
    *vector_at(&run->previous, place->fd) = (struct stat_reading){0};
    return run->heirs ? stat_heirs_attach(run->heirs, place) : NULL;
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
    return timespec_ns((struct timespec){time.tv_sec, time.tv_usec * 1000});
}

static struct stat_times times_now(const struct stat_run *run)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (struct stat_times){run->stop_ns ? run->stop_ns : monotonic_ns(),
                               timeval_ns(usage.ru_utime), timeval_ns(usage.ru_stime)};
}

struct error *stat_run_create(const struct stat_run_settings *settings, struct stat_run **out)
{
    OWNED(stat_run) struct stat_run *run = NEW(struct stat_run);
    run->settings = *settings;
    const struct stat_plan *plan = settings->plan;
    launch_raise_own_descriptor_limit();
    if (plan->settings->command)
        TRY(launch_create(&(struct launch_settings){plan->settings->command}, &run->launch));
    if (plan->splits_heirs)
        TRY(stat_heirs_create(launch_pid(run->launch), &run->heirs));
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
    vector_each (place, &run->events->open)
        add_rows(run, place);
    return NULL;
}

enum stat_end stat_run_wait(struct stat_run *run, uint64_t elapsed_ns)
{
    uint64_t deadline = run->start_ns + MIN(elapsed_ns, UINT64_MAX - run->start_ns);
    struct pollfd watched[] = {{run->settings.signals, POLLIN},
                               {event_set_fd(run->events), POLLIN},
                               {run->launch ? launch_fd(run->launch) : -1, POLLIN},
                               {run->heirs ? stat_heirs_fd(run->heirs) : -1, POLLIN}};
    do {
        uint64_t now = monotonic_ns(), left = MIN(deadline - MIN(now, deadline), NS_PER_SECOND);
        struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};
        ppoll(watched, ARRAY_COUNT(watched), &timeout, NULL);
        if (run->heirs)
            stat_heirs_drain(run->heirs);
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
    if (run->heirs)
        collect_heirs(run);
    vector_each (place, &run->events->open)
        keep_counts(run, place);
    stat_table_end_round(run->settings.table,
                         (struct stat_times){now.elapsed_ns - before.elapsed_ns,
                                             now.user_ns - before.user_ns,
                                             now.system_ns - before.system_ns});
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
    stat_heirs_destroy(run->heirs);
    launch_destroy(run->launch);
    vector_free(&run->previous);
    free(run);
}
