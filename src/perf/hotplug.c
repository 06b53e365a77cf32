#include "perf/hotplug.h"

#include "base/clock.h"
#include "perf/attach.h"

#include <errno.h>

enum { PAUSE_US = 1000, MAX_PAUSES = 11 }; /* more than the longest tick */

struct watched_cpu {
    int32_t cpu;
    bool is_covered, has_left, has_failed;
    /* An event on the whole CPU. Its time stops for good when the CPU leaves. */
    int sentinel;
    uint64_t enabled_ns, checked_ns; /* its time at the last check, and ours */
    struct cpu_gap gap;              /* while it is not covered */
};

struct hotplug {
    VECTOR(struct watched_cpu) cpus; /* those that are wanted and possible */
};

void hotplug_destroy(struct hotplug *hotplug)
{
    if (!hotplug)
        return;
    vector_each (watched, &hotplug->cpus)
        fd_cleanup(&watched->sentinel);
    vector_free(&hotplug->cpus);
    free(hotplug);
}

static int open_sentinel(int cpu)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    return event_open(&attr, -1, cpu, -1, 0);
}

static uint64_t time_enabled(int sentinel)
{
    uint64_t value_and_time[2] = {0};
    return read(sentinel, value_and_time, sizeof value_and_time) > 0 ? value_and_time[1] : 0;
}

/* ENODEV means that the CPU is offline, whatever the list said a moment ago. */
static struct error *open_whole_cpu(struct event_set *set, struct watched_cpu *watched)
{
    /* The sentinel comes first, so that no event can die without it. */
    OWNED_FD int sentinel = open_sentinel(watched->cpu);
    int code = sentinel < 0 ? errno : 0;
    if (code == ENODEV)
        return NULL;
    OWNED(error)
    struct error *error =
        event_fds_open(set, (struct event_target){.pid = -1, .tid = -1, .cpu = watched->cpu});
    if (error)
        return error->code == ENODEV ? NULL : MOVE(error);
    errno = code;
    if (code)
        return error_errno("cannot watch CPU %d", watched->cpu);
    watched->sentinel = fd_move(&sentinel);
    watched->enabled_ns = time_enabled(watched->sentinel);
    watched->checked_ns = monotonic_ns();
    watched->is_covered = true;
    return NULL;
}

static struct error *open_on_threads(struct event_set *set, const struct cpus *cpus, bool is_late)
{
    const struct targets *targets = set->settings.targets;
    struct attach_settings settings = {.tasks = set->tasks,
                                       .cpus = cpus,
                                       .with_descendants = is_late && !targets->no_inherit,
                                       .waits_for_exec = !is_late && targets_are_command(targets)};
    TRY(attach_threads(set, &settings));
    vector_each (watched, &set->hotplug->cpus)
        watched->is_covered |= !cpus || cpus_has(cpus, watched->cpu);
    return NULL;
}

static struct cpus wanted_among(const struct hotplug *hotplug, const struct cpus *cpus)
{
    struct cpus wanted = {0};
    vector_each (watched, &hotplug->cpus)
        if (cpus_has(cpus, watched->cpu))
            cpus_add(&wanted, watched->cpu);
    return wanted;
}

static bool opens_on_any_cpu(const struct event_set *set)
{
    return !set->settings.per_cpu && !cpus_count(&set->settings.targets->cpus);
}

struct error *hotplug_attach_tasks(struct event_set *set, const struct target_tasks *tasks)
{
    struct cpus covered = {0};
    vector_each (watched, &set->hotplug->cpus)
        if (watched->is_covered)
            cpus_add(&covered, watched->cpu);
    return attach_threads(
        set,
        &(struct attach_settings){.tasks = tasks, .cpus = opens_on_any_cpu(set) ? NULL : &covered});
}

static struct error *open_first_on_threads(struct event_set *set, const struct cpus *online)
{
    if (opens_on_any_cpu(set))
        return open_on_threads(set, NULL, false);
    struct cpus present;
    TRY(cpus_read("present", &present));
    present = wanted_among(set->hotplug, &present);
    OWNED(error) struct error *error = open_on_threads(set, &present, false);
    if (!error || cpus_count(&present) == cpus_count(online))
        return MOVE(error);
    /* Some PMUs refuse a CPU that they have not met, and descriptors may suffice for fewer. */
    event_fds_close(set, 0);
    return open_on_threads(set, online, false);
}

static struct error *choose_cpus(struct hotplug *hotplug, const struct targets *targets)
{
    TRY(targets_check_cpus(targets));
    struct cpus wanted = targets->cpus;
    if (!cpus_count(&wanted))
        TRY(cpus_read("possible", &wanted));
    uint64_t now = monotonic_ns();
    for (int cpu = -1; (cpu = cpus_next(&wanted, cpu)) >= 0;)
        vector_push(&hotplug->cpus,
                    (struct watched_cpu){.cpu = cpu,
                                         .sentinel = -1,
                                         .gap = {.cpu = cpu, .start_ns = now, .offline_ns = now}});
    return NULL;
}

struct error *hotplug_open(struct event_set *set)
{
    set->hotplug = NEW(struct hotplug);
    TRY(choose_cpus(set->hotplug, set->settings.targets));
    struct cpus online;
    TRY(cpus_read("online", &online));
    online = wanted_among(set->hotplug, &online);
    if (set->tasks)
        return open_first_on_threads(set, &online);
    vector_each (watched, &set->hotplug->cpus)
        if (cpus_has(&online, watched->cpu))
            TRY(open_whole_cpu(set, watched));
    return NULL;
}

bool hotplug_needs_watching(const struct event_set *set)
{
    vector_each (watched, &set->hotplug->cpus)
        if (!watched->is_covered || watched->sentinel >= 0)
            return true;
    return false;
}

/* A CPU's clock can be coarse, or pause in a virtual machine. A new sentinel shows when it runs. */
static bool stands_still(const struct watched_cpu *watched)
{
    OWNED_FD int probe = open_sentinel(watched->cpu);
    if (probe < 0)
        return errno == ENODEV || time_enabled(watched->sentinel) == watched->enabled_ns;
    uint64_t start_ns = time_enabled(probe);
    for (int pauses = 0; pauses < MAX_PAUSES; pauses++) {
        if (time_enabled(probe) != start_ns)
            return time_enabled(watched->sentinel) == watched->enabled_ns;
        usleep(PAUSE_US);
    }
    return false;
}

/* Time that fell behind ours may also be a slow check. */
static bool has_stopped(struct watched_cpu *watched)
{
    uint64_t enabled_ns = time_enabled(watched->sentinel), now = monotonic_ns();
    uint64_t grown_ns = enabled_ns - watched->enabled_ns, passed_ns = now - watched->checked_ns;
    bool is_behind = grown_ns < passed_ns - passed_ns / 16;
    watched->gap.start_ns = watched->gap.offline_ns =
        watched->checked_ns + MIN(grown_ns, passed_ns);
    watched->enabled_ns = enabled_ns;
    watched->checked_ns = now;
    return is_behind && time_enabled(watched->sentinel) == enabled_ns && stands_still(watched);
}

static void retire(struct event_set *set, struct watched_cpu *watched)
{
    vector_each (event, &set->open)
        if (event->cpu == watched->cpu && set->settings.closing)
            set->settings.closing(set->settings.context, event);
    event_fds_close_some(set, 0, -1, watched->cpu);
    fd_cleanup(&watched->sentinel);
    watched->is_covered = false;
    watched->has_left = true;
}

static void end_gap(struct event_set *set, struct watched_cpu *watched)
{
    watched->has_left = false;
    watched->gap.end_ns = monotonic_ns();
    if (set->settings.gap)
        set->settings.gap(set->settings.context, &watched->gap);
}

static struct error *cover(struct event_set *set, struct watched_cpu *watched)
{
    size_t first = set->open.count;
    struct cpus one = {0};
    cpus_add(&one, watched->cpu);
    struct error *error =
        set->tasks ? open_on_threads(set, &one, true) : open_whole_cpu(set, watched);
    if (!error)
        error = event_fds_commit(set, first);
    if (error) {
        event_fds_close(set, first);
        fd_cleanup(&watched->sentinel);
        watched->is_covered = false;
        watched->has_failed = watched->has_left = true;
    } else if (watched->is_covered) {
        end_gap(set, watched);
    }
    return error_wrap(error, "CPU %d came online, and is left out", watched->cpu);
}

struct error *hotplug_refresh(struct event_set *set)
{
    bool lacks_any = false;
    vector_each (watched, &set->hotplug->cpus) {
        if (watched->sentinel >= 0 && has_stopped(watched))
            retire(set, watched);
        lacks_any |= !watched->is_covered;
    }
    if (!lacks_any)
        return NULL;
    uint64_t now = monotonic_ns();
    struct cpus online;
    TRY(cpus_read("online", &online));
    vector_each (watched, &set->hotplug->cpus) {
        if (watched->is_covered || watched->has_failed)
            continue;
        if (cpus_has(&online, watched->cpu))
            TRY(cover(set, watched));
        else
            watched->gap.offline_ns = now;
    }
    return NULL;
}

void hotplug_end_gaps(struct event_set *set)
{
    vector_each (watched, &set->hotplug->cpus)
        if (watched->has_left || (watched->sentinel >= 0 && has_stopped(watched)))
            end_gap(set, watched);
}
