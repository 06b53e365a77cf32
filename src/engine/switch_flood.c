#include "engine/switch_flood.h"

#include "base/clock.h"
#include "os/time_namespace.h"

#define WINDOW_NS (50 * NS_PER_MS)
/* A level is left once a quarter of the switches that it is for have not come for so long. */
#define CALM_NS NS_PER_SECOND
#define LASTING_NS (100 * NS_PER_MS)

enum { CALM_MARGIN = 4 };
enum { LEAST_BUSY_CPUS = 2 };

static void add_event(struct switch_flood *flood, size_t index, size_t first_level,
                      size_t last_level)
{
    flood->events[flood->event_count++] =
        (struct flood_event){.index = index, .first_level = first_level, .last_level = last_level};
}

static void plan_for_bpf(struct switch_flood *flood)
{
    const struct switch_flood_settings *settings = &flood->settings;
    flood->level_count = 2;
    /* The programs read no other clock. */
    flood->can_log = settings->clock == CLOCK_MONOTONIC;
    if (flood->can_log)
        add_event(flood, sampling_find(settings->sampling, ROLE_SWITCHES), 0, 0);
    flood->knows_targets = !targets_are_cpus(settings->set->settings.targets) &&
                           bpf_waits_can_follow_descent(settings->bpf);
    if (flood->knows_targets)
        add_event(flood, sampling_find(settings->sampling, ROLE_FILTERED), 0, 0);
}

void switch_flood_init(struct switch_flood *flood, const struct switch_flood_settings *settings)
{
    const struct sampling *sampling = settings->sampling;
    *flood = (struct switch_flood){.settings = *settings};
    if (settings->bpf)
        plan_for_bpf(flood);
    for (size_t index = 0; !settings->bpf && index < sampling->events.count; index++) {
        if (sampling->roles.items[index] == ROLE_BLOCKING) {
            add_event(flood, index, flood->level_count, flood->level_count);
            flood->level_count++;
        }
    }
    size_t tick_index = sampling_find(sampling, ROLE_TICK);
    if (tick_index < sampling->events.count) {
        add_event(flood, settings->clock_index, 0, 0);
        add_event(flood, tick_index, 1, SIZE_MAX);
    }
}

static bool is_wanted(const struct switch_flood *flood, const struct flood_event *event)
{
    return event->first_level <= flood->level && flood->level <= event->last_level;
}

bool switch_flood_admits(struct switch_flood *flood, size_t index, uint64_t time_ns)
{
    for (size_t i = 0; i < flood->event_count; i++) {
        const struct flood_event *event = &flood->events[i];
        if (event->index == index && !is_wanted(flood, event) && time_ns > flood->changed_ns) {
            flood->has_stray_event = true;
            return false;
        }
    }
    return true;
}

static void set_programs(const struct switch_flood *flood, bool are_on)
{
    if (flood->settings.bpf)
        bpf_waits_take_over(flood->settings.bpf, (are_on && flood->can_log) || flood->logs_for_good,
                            are_on && flood->knows_targets);
}

/* Start the events of its level, or stop those of the others. */
static void set_events(const struct switch_flood *flood, bool is_on)
{
    for (size_t i = 0; i < flood->event_count; i++)
        if (is_wanted(flood, &flood->events[i]) == is_on)
            event_set_switch(flood->settings.set, flood->events[i].index, is_on);
}

/* The new ones start first: a switch that is reported twice does no harm. */
static void change_level(struct switch_flood *flood, size_t level)
{
    if (level)
        set_programs(flood, true);
    flood->level = level;
    set_events(flood, true);
    set_events(flood, false);
    if (!level)
        set_programs(flood, false);
    flood->changed_ns = perf_clock_ns(flood->settings.clock);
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

/* While they are merely off, the kernel still looks for them at each switch of any task. */
static void close_switch_records(struct switch_flood *flood)
{
    flood->logs_for_good = true;
    event_set_close(flood->settings.set, flood->events[0].index);
    flood->events[0].first_level = flood->events[0].last_level = SIZE_MAX;
}

void switch_flood_update(struct switch_flood *flood)
{
    if (flood->has_stray_event)
        set_events(flood, false);
    flood->has_stray_event = false;
    uint64_t now = monotonic_ns(), elapsed_ns = now - flood->window_ns;
    uint64_t rate = flood->switches * NS_PER_SECOND / MAX(elapsed_ns, WINDOW_NS);
    uint64_t busy_cpus = flood->running_ns / MAX(elapsed_ns, WINDOW_NS);
    flood->rate = MAX(flood->rate, rate);
    if (elapsed_ns >= WINDOW_NS) {
        flood->rate = MAX(rate, flood->rate / 2);
        flood->window_ns = now;
        flood->switches = flood->running_ns = 0;
    }
    rate /= MAX(busy_cpus, LEAST_BUSY_CPUS);
    size_t needed = level_for(flood, rate), with_margin = level_for(flood, rate * CALM_MARGIN);
    if (with_margin >= flood->level)
        flood->busy_ns = now;
    /* By then the programs have shown that they know all targets. */
    if (needed && flood->level && flood->can_log && !flood->logs_for_good &&
        perf_clock_ns(CLOCK_MONOTONIC) - flood->changed_ns >= LASTING_NS)
        close_switch_records(flood);
    if (needed > flood->level)
        change_level(flood, needed);
    else if (now - flood->busy_ns >= CALM_NS)
        change_level(flood, with_margin);
}

void switch_flood_forbid(struct switch_flood *flood)
{
    flood->level_count = 1;
    if (flood->level)
        change_level(flood, 0);
}

void switch_flood_stop(struct switch_flood *flood)
{
    flood->logs_for_good = false;
    set_programs(flood, false);
}
