#include "engine/switch_flood.h"

#include "base/clock.h"
#include "os/time_namespace.h"

#define WINDOW_NS (50 * NS_PER_MS)
/* A level is left once a quarter of the switches that it is for have not come for so long. */
#define CALM_NS NS_PER_SECOND
#define CPU_CLOCKS SIZE_MAX

enum { CALM_MARGIN = 4 };

/* One that stands for all of a thread's running time, and for nothing else. */
static bool is_plain_clock(const struct sampling *sampling, size_t index)
{
    const struct event_spec *event = &sampling->events.items[index];
    return sampling->roles.items[index] == ROLE_SAMPLED && event_counts_time(&event->attr) &&
           !event->attr.exclude_kernel && !event->attr.exclude_user && !event->cpus &&
           !event->is_follower && !event[1].is_follower;
}

void switch_flood_init(struct switch_flood *flood, const struct switch_flood_settings *settings)
{
    const struct sampling *sampling = settings->sampling;
    *flood = (struct switch_flood){.settings = *settings};
    for (size_t index = 0; index < sampling->events.count; index++) {
        if (!settings->bpf && sampling->roles.items[index] == ROLE_BLOCKING) {
            flood->events[flood->level_count++] = index;
        } else if (settings->bpf && !flood->level_count && is_plain_clock(sampling, index)) {
            flood->events[flood->level_count++] = index;
            flood->events[flood->level_count++] = CPU_CLOCKS;
        }
    }
    /* Those of a whole machine are the CPUs' already. */
    if (settings->bpf && settings->set->settings.targets->all)
        flood->level_count = 0;
}

bool switch_flood_admits(struct switch_flood *flood, size_t index, uint64_t time_ns)
{
    for (size_t level = 0; level < flood->level_count; level++) {
        if (flood->events[level] == index && level != flood->level && time_ns > flood->changed_ns) {
            flood->has_stray_event = true;
            return false;
        }
    }
    return true;
}

static const struct perf_event_attr *attr_at(const struct switch_flood *flood, size_t level)
{
    return &flood->settings.sampling->events.items[flood->events[level]].attr;
}

static bool set_event(const struct switch_flood *flood, size_t level, bool is_on)
{
    if (flood->events[level] == CPU_CLOCKS)
        return bpf_waits_set_clock(flood->settings.bpf, is_on ? attr_at(flood, 0) : NULL);
    event_set_switch(flood->settings.set, flood->events[level], is_on);
    return true;
}

static void stop_other_events(struct switch_flood *flood)
{
    for (size_t level = 0; level < flood->level_count; level++)
        if (level != flood->level)
            set_event(flood, level, false);
    flood->has_stray_event = false;
}

static size_t level_for(const struct switch_flood *flood, uint64_t rate)
{
    size_t level = 0;
    while (level + 1 < flood->level_count &&
           rate / (flood->settings.bpf ? 1 : attr_at(flood, level)->sample_period) >
               flood->settings.calm_rate)
        level++;
    return level;
}

static bool change_level(struct switch_flood *flood, size_t level)
{
    if (!set_event(flood, level, true)) {
        flood->level_count = level;
        return false;
    }
    flood->level = level;
    stop_other_events(flood);
    flood->changed_ns = perf_clock_ns(flood->settings.clock);
    return flood->events[level] == CPU_CLOCKS;
}

bool switch_flood_update(struct switch_flood *flood)
{
    if (flood->has_stray_event)
        stop_other_events(flood);
    uint64_t now = monotonic_ns(), elapsed_ns = now - flood->window_ns;
    uint64_t rate = flood->switches * NS_PER_SECOND / MAX(elapsed_ns, WINDOW_NS);
    if (elapsed_ns >= WINDOW_NS) {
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

void switch_flood_stop(struct switch_flood *flood)
{
    if (flood->level)
        set_event(flood, flood->level, false);
    flood->level = 0;
    flood->switches = 0;
}
