#include "engine/switch_flood.h"

#include "base/clock.h"
#include "os/time_namespace.h"

#define WINDOW_NS (50 * NS_PER_MS)
/* A level is left once a quarter of the switches that it is for have not come for so long. */
#define CALM_NS NS_PER_SECOND

enum { CALM_MARGIN = 4 };
/* In a virtual machine the default rate's interrupts alone can cost a server several percent. */
enum { CLOCK_SLOWDOWN = 3 };

/* One that stands for all of a thread's running time, and for nothing else. */
static bool is_plain_clock(const struct sampling *sampling, size_t index)
{
    const struct event_spec *event = &sampling->events.items[index];
    return sampling->roles.items[index] == ROLE_SAMPLED && event_counts_time(&event->attr) &&
           !event->attr.exclude_kernel && !event->attr.exclude_user && !event->cpus &&
           !event->is_follower && !event[1].is_follower;
}

static void add_event(struct switch_flood *flood, size_t index, size_t level)
{
    flood->events[flood->event_count++] = (struct flood_event){.index = index, .level = level};
}

static void plan_for_bpf(struct switch_flood *flood)
{
    const struct switch_flood_settings *settings = &flood->settings;
    const struct sampling *sampling = settings->sampling;
    flood->level_count = 2;
    /* The programs read no other clock. */
    flood->can_log = settings->clock == CLOCK_MONOTONIC;
    if (flood->can_log)
        add_event(flood, sampling_find(sampling, ROLE_SWITCHES), 0);
    const struct targets *targets = settings->set->settings.targets;
    flood->knows_targets =
        !targets_are_cpus(targets) && bpf_waits_can_follow_descent(settings->bpf);
    if (flood->knows_targets)
        add_event(flood, sampling_find(sampling, ROLE_FILTERED), 0);
    /* The clocks of a whole machine are the CPUs' already. A capture keeps step with the threads'.
     */
    if ((targets->all && !targets->cgroup) || sampling->needs_clock)
        return;
    for (size_t index = 0; index < sampling->events.count; index++) {
        if (is_plain_clock(sampling, index)) {
            flood->shared_clock = sampling->events.items[index].attr;
            if (settings->may_slow_clock && flood->shared_clock.freq &&
                flood->shared_clock.sample_freq == DEFAULT_FREQUENCY)
                flood->shared_clock.sample_freq /= CLOCK_SLOWDOWN;
            flood->clock_index = index;
            add_event(flood, index, 0);
            return;
        }
    }
}

void switch_flood_init(struct switch_flood *flood, const struct switch_flood_settings *settings)
{
    *flood = (struct switch_flood){.settings = *settings};
    if (settings->bpf)
        plan_for_bpf(flood);
    for (size_t index = 0; !settings->bpf && index < settings->sampling->events.count; index++)
        if (settings->sampling->roles.items[index] == ROLE_BLOCKING)
            add_event(flood, index, flood->level_count++);
}

bool switch_flood_admits(struct switch_flood *flood, size_t index, uint64_t time_ns)
{
    for (size_t i = 0; i < flood->event_count; i++) {
        const struct flood_event *event = &flood->events[i];
        if (event->index == index && event->level != flood->level && time_ns > flood->changed_ns) {
            flood->has_stray_event = true;
            return false;
        }
    }
    return true;
}

static bool set_programs(const struct switch_flood *flood, bool are_on)
{
    struct bpf_waits *bpf = flood->settings.bpf;
    if (!bpf)
        return true;
    bool is_set = bpf_waits_set_clock(
        bpf, are_on && flood->shared_clock.sample_period ? &flood->shared_clock : NULL);
    are_on &= is_set;
    bpf_waits_take_over(bpf, are_on && flood->can_log, are_on && flood->knows_targets);
    return is_set;
}

/* Start the events of its level, or stop those of the others. */
static void set_events(const struct switch_flood *flood, bool is_on)
{
    for (size_t i = 0; i < flood->event_count; i++)
        if ((flood->events[i].level == flood->level) == is_on)
            event_set_switch(flood->settings.set, flood->events[i].index, is_on);
}

/* The new ones start first: a switch that is reported twice does no harm. */
static bool change_level(struct switch_flood *flood, size_t level)
{
    if (level && !set_programs(flood, true)) {
        flood->level_count = 1;
        return false;
    }
    flood->level = level;
    set_events(flood, true);
    set_events(flood, false);
    if (!level)
        set_programs(flood, false);
    flood->changed_ns = perf_clock_ns(flood->settings.clock);
    return true;
}

static size_t level_for(const struct switch_flood *flood, uint64_t rate)
{
    const struct event_spec *specs = flood->settings.sampling->events.items;
    size_t level = 0;
    for (; level + 1 < flood->level_count; level++) {
        uint64_t period =
            flood->settings.bpf ? 1 : specs[flood->events[level].index].attr.sample_period;
        if (rate / period <= flood->settings.calm_rate)
            break;
    }
    return level;
}

bool switch_flood_update(struct switch_flood *flood)
{
    if (flood->has_stray_event)
        set_events(flood, false);
    flood->has_stray_event = false;
    uint64_t now = monotonic_ns(), elapsed_ns = now - flood->window_ns;
    uint64_t rate = flood->switches * NS_PER_SECOND / MAX(elapsed_ns, WINDOW_NS);
    flood->rate = MAX(flood->rate, rate);
    if (elapsed_ns >= WINDOW_NS) {
        flood->rate = MAX(rate, flood->rate / 2);
        flood->window_ns = now;
        flood->switches = 0;
    }
    size_t needed = level_for(flood, rate), with_margin = level_for(flood, rate * CALM_MARGIN);
    if (with_margin >= flood->level)
        flood->busy_ns = now;
    if (needed > flood->level)
        return change_level(flood, needed);
    return now - flood->busy_ns >= CALM_NS && change_level(flood, with_margin);
}

void switch_flood_forbid(struct switch_flood *flood)
{
    flood->level_count = 1;
    if (flood->level)
        change_level(flood, 0);
}

void switch_flood_stop(struct switch_flood *flood)
{
    set_programs(flood, false);
}
