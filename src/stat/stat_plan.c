#include "stat/stat_plan.h"

#include "perf/event_fit.h"
#include "perf/obstacle.h"
#include "stat/stat_children.h"

#define SOFTWARE_DEFAULTS "context-switches,cpu-migrations,page-faults"
#define STALLS "stalled-cycles-frontend,stalled-cycles-backend"
#define CACHES "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses"

/* Few CPUs count stalls, so they are not missed where they are absent. */
static struct error *add_stalls(struct event_list *events)
{
    SCOPED(event_list) struct event_list stalls = {0};
    TRY(event_list_parse(&stalls, STALLS));
    vector_each (stall, &stalls) {
        if (error_discard(event_fit(stall)))
            continue;
        vector_push(events, *stall);
        *stall = (struct event_spec){0};
    }
    return NULL;
}

static struct error *add_defaults(struct stat_settings *settings)
{
    struct event_list *events = &settings->events;
    if (!events->count) {
        bool is_whole_cpus = targets_are_cpus(&settings->targets);
        TRY(event_list_parse(events, is_whole_cpus ? "cpu-clock" : "task-clock"));
        TRY(event_list_parse(events, SOFTWARE_DEFAULTS ",cycles"));
        TRY(add_stalls(events));
        TRY(event_list_parse(events, "instructions,branches,branch-misses"));
    }
    return settings->is_detailed ? event_list_parse(events, CACHES) : NULL;
}

static struct error *fit(struct event_spec *event, const struct targets *targets,
                         bool *is_supported)
{
    if (event->is_whole_cpus && targets->by_thread)
        return error_usage("%s counts for whole CPUs, never for a thread", event->name);
    if (event->is_whole_cpus && (!targets_are_cpus(targets) || targets->cgroup))
        return error_usage("%s counts for whole CPUs, never for a process: use -a", event->name);
    event->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    event->attr.sample_period = 0;
    event->attr.freq = false;
    OWNED(error) struct error *error = event_fit(event);
    if (targets_are_cpus(targets))
        error = obstacle_for_whole_cpus(error);
    *is_supported = !error;
    return error && !event_is_unsupported(error) ? MOVE(error) : NULL;
}

/* It would read 0, whatever happened. */
static bool was_silenced(const struct event_spec *event)
{
    return event->attr.exclude_kernel && !event->has_modifiers &&
           event_fires_only_in_kernel(event->attr.type, event->attr.config, event->name);
}

static bool needs_a_counter(const struct event_spec *event)
{
    return event->attr.type != PERF_TYPE_SOFTWARE && event->attr.type != PERF_TYPE_TRACEPOINT;
}

/* A group runs as one, and goes on without its unsupported members, even its leader. */
static void open_group(struct stat_plan *plan, size_t first, size_t end)
{
    const struct event_spec *asked = plan->settings->events.items;
    bool can_wait = false, has_leader = false;
    for (size_t at = first; at < end; at++)
        can_wait |= plan->is_supported.items[at] && needs_a_counter(&asked[at]);
    for (size_t at = first; at < end; at++) {
        if (!plan->is_supported.items[at])
            continue;
        struct event_spec event = asked[at];
        event.is_follower = has_leader;
        has_leader = true;
        vector_push(&plan->opened, event);
        vector_push(&plan->openings, (struct stat_opening){.event = at, .can_wait = can_wait});
    }
}

static void open_dummy(struct stat_plan *plan, uint32_t role)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    if (role == STAT_NAMES)
        stat_children_ask_for_names(&attr);
    vector_push(&plan->opened,
                (struct event_spec){.name = "the event that follows threads", .attr = attr});
    vector_push(&plan->openings, (struct stat_opening){.event = role});
}

struct error *stat_plan_init(struct stat_plan *plan, struct stat_settings *settings)
{
    const struct targets *targets = &settings->targets;
    *plan = (struct stat_plan){.settings = settings};
    plan->splits_children = settings->per_thread && targets_are_command(targets) &&
                            !targets->no_inherit && !settings->has_intervals;
    plan->opens_on_each_cpu =
        settings->per_cpu || cpus_count(&targets->cpus) || plan->splits_children;
    TRY(add_defaults(settings));
    bool any_supported = false, any_needs_a_counter = false;
    vector_each (event, &settings->events) {
        bool is_supported = false;
        TRY(fit(event, targets, &is_supported));
        if (is_supported && was_silenced(event)) {
            is_supported = false;
            plan->kernel_obstacle = plan->kernel_obstacle ?: obstacle_kernel_time();
        }
        vector_push(&plan->is_supported, is_supported);
        any_supported |= is_supported;
        any_needs_a_counter |= is_supported && needs_a_counter(event);
        plan->opens_on_each_cpu |= is_supported && event->cpus;
    }
    /* With nothing else open, it is what finds the targets. */
    if (!any_supported ||
        (any_needs_a_counter && plan->opens_on_each_cpu && !targets_are_cpus(targets)))
        open_dummy(plan, STAT_PRESENCE);
    for (size_t first = 0, end = 1; first < settings->events.count; first = end++) {
        while (end < settings->events.count && settings->events.items[end].is_follower)
            end++;
        open_group(plan, first, end);
    }
    if (plan->splits_children) {
        vector_each (event, &plan->opened)
            stat_children_ask_for_counts(&event->attr);
        open_dummy(plan, STAT_NAMES);
    }
    return NULL;
}

void stat_plan_deinit(struct stat_plan *plan)
{
    error_discard(plan->kernel_obstacle);
    vector_free(&plan->is_supported);
    vector_free(&plan->opened);
    vector_free(&plan->openings);
}
