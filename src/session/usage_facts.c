#include "session/usage_facts.h"

#include "base/clock.h"
#include "engine/signal_engine.h"
#include "perf/event.h"
#include "perf/obstacle.h"
#include "profile/perf_event.h"
#include "profile/target_usage.h"

#include <math.h>

/* The kernel splits CPU time by where its ticks fall, and they can be this far apart. */
#define MAX_TICK_NS (10 * NS_PER_MS)
/* Less than these is the start and the end of any process, or the accounting's own error. */
#define MIN_HIDDEN_NS (20 * NS_PER_MS)
#define MIN_UNEXPLAINED_NS (50 * NS_PER_MS)

enum { MAX_LISTED_CHILDREN = 16 };

struct comparison {
    struct profile *profile;
    const struct summary *summary;
    const struct record_settings *settings;
    const struct measured_usage *measured;
    bool uses_signals, has_off_cpu;
    const char *cause; /* why the signal engine gave up sampling, or NULL */
    event_id clock;    /* the event that stands for CPU time, or 0 */
    uint32_t excluded; /* EVENT_NO_USER or EVENT_NO_KERNEL, where all such events have it */
};

static uint64_t less(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static void survey_events(struct comparison *comparison)
{
    const struct profile *profile = comparison->profile;
    comparison->excluded = EVENT_NO_USER | EVENT_NO_KERNEL;
    for (event_id id = 1; id < profile->events.count; id++) {
        const struct event *event = &profile->events.items[id];
        comparison->has_off_cpu |= event->flags & EVENT_OFF_CPU;
        if (event->flags & EVENT_FOLLOWER || !event_stands_for_cpu_time(event))
            continue;
        comparison->excluded &= event->flags;
        if (!comparison->clock || event_unit(event) == UNIT_NANOSECONDS)
            comparison->clock = id;
    }
}

/* The CPU time that samples stand for, lost ones too; UINT64_MAX where it cannot be told. */
static uint64_t sampled_ns(const struct comparison *comparison)
{
    const struct profile *profile = comparison->profile;
    const struct event *clock = &profile->events.items[comparison->clock];
    uint64_t samples = summary_event_samples(comparison->summary, comparison->clock);
    uint64_t lost = profile_lost_samples(profile);
    /* The kernel does not say of which event the lost ones were. */
    bool is_only_event = samples && samples == comparison->summary->samples;
    if (comparison->measured->is_partial || profile->losses[LOSS_THROTTLE] ||
        (lost && !is_only_event) ||
        (clock->flags & (EVENT_NO_USER | EVENT_NO_KERNEL)) != comparison->excluded)
        return UINT64_MAX;
    if (!samples)
        return 0;
    if (event_unit(clock) != UNIT_NANOSECONDS)
        return UINT64_MAX;
    uint64_t period_ns = comparison->summary->by_event.items[comparison->clock].period;
    return period_ns + period_ns / samples * lost;
}

/* Three standard deviations of a split between user and kernel that was made by sampling. */
static uint64_t split_error_ns(const struct comparison *comparison)
{
    const struct event *clock = &comparison->profile->events.items[comparison->clock];
    struct cpu_time cpu = comparison->measured->cpu;
    uint64_t spacing_ns = clock->frequency ? NS_PER_SECOND / clock->frequency : clock->period;
    double variance = (double)cpu.user_ns * cpu.system_ns / MAX(cpu.user_ns + cpu.system_ns, 1);
    return 3 * sqrt(variance * MAX(spacing_ns, MAX_TICK_NS));
}

/* Cycles are no time, but their samples come at about the rate that was asked for. */
static uint64_t roughly_unsampled_ns(const struct comparison *comparison, uint64_t visible_ns)
{
    const struct event *clock = &comparison->profile->events.items[comparison->clock];
    if (event_unit(clock) == UNIT_NANOSECONDS || !clock->frequency ||
        profile_lost_samples(comparison->profile))
        return 0;
    uint64_t seen_ns = summary_event_samples(comparison->summary, comparison->clock) *
                       (NS_PER_SECOND / clock->frequency);
    return seen_ns < visible_ns / 2 ? visible_ns - seen_ns : 0;
}

static void split_cpu_time(const struct comparison *comparison, struct target_usage *usage)
{
    const struct measured_usage *measured = comparison->measured;
    bool no_inherit = comparison->settings->targets.no_inherit;
    uint64_t *hidden = usage->hidden_ns, sampled = sampled_ns(comparison);
    uint64_t left = sampled == UINT64_MAX ? usage->cpu_ns : less(usage->cpu_ns, sampled);
    enum hidden_time side = comparison->excluded & EVENT_NO_USER ? HIDDEN_USER : HIDDEN_KERNEL;
    uint64_t side_ns = side == HIDDEN_USER ? measured->cpu.user_ns : measured->cpu.system_ns;
    /* The signal engine's timers run on in the kernel, so that time is in its samples. */
    if (comparison->excluded && !comparison->uses_signals) {
        hidden[side] =
            MIN(left, side_ns + (sampled == UINT64_MAX ? 0 : split_error_ns(comparison)));
        left -= hidden[side];
    }
    hidden[HIDDEN_CHILDREN] = MIN(left, measured->children_ns);
    left -= hidden[HIDDEN_CHILDREN];
    if (sampled == UINT64_MAX)
        left = no_inherit ? roughly_unsampled_ns(comparison, left) : 0;
    if (left >= MIN_UNEXPLAINED_NS)
        hidden[no_inherit ? HIDDEN_CHILDREN : HIDDEN_UNSAMPLED] += left;
    for (enum hidden_time kind = 0; kind < HIDDEN_BLOCKED; kind++)
        usage->missing_ns += hidden[kind];
    if (comparison->uses_signals)
        hidden[HIDDEN_KERNEL] =
            (double)side_ns * less(usage->cpu_ns, usage->missing_ns) / MAX(usage->cpu_ns, 1);
}

static struct target_usage compare(const struct comparison *comparison)
{
    const struct measured_usage *measured = comparison->measured;
    struct target_usage usage = {.wall_ns = measured->wall_ns,
                                 .cpu_ns = measured->cpu.user_ns + measured->cpu.system_ns +
                                           measured->children_ns,
                                 .samples = comparison->summary->samples};
    if (!comparison->clock) {
        usage.hidden_ns[HIDDEN_CHILDREN] = measured->children_ns;
    } else {
        split_cpu_time(comparison, &usage);
        if (!comparison->has_off_cpu && measured->blocked_ns >= MIN_UNEXPLAINED_NS)
            usage.hidden_ns[HIDDEN_BLOCKED] = measured->blocked_ns;
    }
    for (enum hidden_time kind = 0; kind < HIDDEN_TIME_COUNT; kind++)
        if (usage.hidden_ns[kind] < MIN_HIDDEN_NS)
            usage.hidden_ns[kind] = 0;
    return usage;
}

static bool was_kernel_left_out(const struct record_settings *settings)
{
    SCOPED(event_list) struct event_list events = {0};
    vector_each (request, &settings->events)
        error_discard(event_list_parse(&events, request->names));
    vector_each (event, &events)
        if (event->attr.exclude_kernel)
            return true;
    return false;
}

static char *kernel_remedy(const struct comparison *comparison)
{
    /* Whoever asks for this engine may have a sandbox that punishes a try of perf events. */
    if (comparison->settings->engine == ENGINE_SIGNAL)
        return string_copy("record without --engine signal, where 'sonde doctor' allows time in "
                           "the kernel");
    OWNED(error) struct error *obstacle = obstacle_kernel_time();
    if (!obstacle)
        return string_copy("leave the modifier u off the event");
    return string_format("%s%s", obstacle_remedy(obstacle),
                         was_kernel_left_out(comparison->settings) ? "; and give the event no :u"
                                                                   : "");
}

static char *children_remedy(const struct comparison *comparison)
{
    const struct targets *targets = &comparison->settings->targets;
    const id_list *children = &comparison->measured->earlier_children;
    SCOPED(buffer) struct buffer text = {0};
    if (targets->no_inherit)
        buffer_put_format(&text, "record without --no-inherit%s", children->count ? ", and " : "");
    if (children->count > MAX_LISTED_CHILDREN) {
        buffer_put_text(&text, "attach to the children too: add --descendants");
    } else if (children->count) {
        buffer_put_text(&text, "attach to the children too: add --descendants, or -p ");
        vector_each (pid, children)
            buffer_put_format(&text, "%s%d", pid == children->items ? "" : ",", *pid);
    }
    return string_copy(buffer_text(&text));
}

static const char *raise_rate(const struct comparison *comparison)
{
    if (comparison->uses_signals)
        return comparison->settings->period ? "lower -c" : "raise -F";
    return comparison->profile->events.items[comparison->clock].frequency ? "raise -F" : "lower -c";
}

static char *remedy_for(const struct comparison *comparison, enum hidden_time kind)
{
    switch (kind) {
    case HIDDEN_KERNEL:
        return kernel_remedy(comparison);
    case HIDDEN_USER:
        return string_copy("leave the modifier k off the event");
    case HIDDEN_CHILDREN:
        return children_remedy(comparison);
    case HIDDEN_BLOCKED:
        return string_format("record with --off-cpu%s", comparison->uses_signals
                                                            ? ", which needs perf events and not "
                                                              "--engine signal"
                                                            : "");
    default:
        if (comparison->cause)
            return string_format("record with perf events: %s", comparison->cause);
        if (comparison->uses_signals)
            return string_copy("record with perf events: --engine signal misses static programs, "
                               "and brief ones");
        return string_format("for brief processes and threads, %s, or record their --cgroup%s; a "
                             "set-uid program needs --cgroup or -a",
                             raise_rate(comparison),
                             profile_number(comparison->profile, "privileged", false) ? ""
                                                                                      : " as root");
    }
}

/* NULL unless an event had no chance to fire. */
static char *explain_silent_event(const struct comparison *comparison)
{
    const struct profile *profile = comparison->profile;
    for (event_id id = 1; id < profile->events.count; id++) {
        const struct event *event = &profile->events.items[id];
        const char *name = profile_text(profile, event->name);
        if ((event->flags & (EVENT_NO_KERNEL | EVENT_FOLLOWER)) != EVENT_NO_KERNEL ||
            summary_event_samples(comparison->summary, id) ||
            !event_fires_only_in_kernel(event->type, event->config, name))
            continue;
        OWNED_MEMORY char *remedy = kernel_remedy(comparison);
        return string_format("%s only fires in the kernel, which was not sampled; %s", name,
                             remedy);
    }
    return NULL;
}

/* A process that the signal engine had joined would have had a sample within two periods. */
static char *remedy_for_little_time(const struct comparison *comparison, uint64_t cpu_ns)
{
    const struct record_settings *settings = comparison->settings;
    if (comparison->uses_signals && (signal_engine_is_at_top_rate(settings) ||
                                     cpu_ns > 2 * NS_PER_SECOND / signal_engine_rate(settings)))
        return remedy_for(comparison, HIDDEN_UNSAMPLED);
    return string_format("%s, or record for longer", raise_rate(comparison));
}

static char *explain_no_cpu_samples(const struct comparison *comparison,
                                    const struct target_usage *usage)
{
    static const char *const places[] = {[HIDDEN_KERNEL] = "in the kernel, which was not sampled",
                                         [HIDDEN_USER] = "in user space, which was not sampled",
                                         [HIDDEN_CHILDREN] = "in children that were not included",
                                         [HIDDEN_UNSAMPLED] = "where no sample fell"};
    enum hidden_time most = HIDDEN_KERNEL;
    for (enum hidden_time kind = 0; kind < HIDDEN_BLOCKED; kind++)
        most = usage->hidden_ns[kind] > usage->hidden_ns[most] ? kind : most;
    double cpu = (double)usage->cpu_ns / NS_PER_SECOND;
    double wall = (double)usage->wall_ns / NS_PER_SECOND;
    if (comparison->cause)
        return string_format("%s; record with perf events", comparison->cause);
    if (usage->hidden_ns[most])
        return string_format("the target used %.3f s of CPU time %s; %s", cpu, places[most],
                             target_usage_remedy(comparison->profile, most));
    if (!usage->hidden_ns[HIDDEN_BLOCKED] && (usage->cpu_ns || wall < 0.1)) {
        OWNED_MEMORY char *advice = remedy_for_little_time(comparison, usage->cpu_ns);
        return string_format("the target used only %.3f s of CPU time; %s", cpu, advice);
    }
    OWNED_MEMORY char *remedy = remedy_for(comparison, HIDDEN_BLOCKED);
    return string_format("the target was idle, with %.3f s of CPU time in %.3f s; to see where it "
                         "waits, %s",
                         cpu, wall, remedy);
}

static char *explain_empty(const struct comparison *comparison, const struct target_usage *usage)
{
    const struct measured_usage *measured = comparison->measured;
    bool misses_children =
        measured->earlier_children.count || comparison->settings->targets.no_inherit;
    if (profile_lost_samples(comparison->profile))
        return string_copy("all samples were lost");
    if (comparison->clock && measured->is_known)
        return explain_no_cpu_samples(comparison, usage);
    const char *cause = comparison->clock ? "the target was idle, or ended too soon"
                                          : "the event did not occur often enough for a sample";
    OWNED_MEMORY char *remedy = children_remedy(comparison);
    return string_format("%s%s%s", cause,
                         misses_children ? ", and its children were not included; " : "", remedy);
}

void usage_facts_describe(struct profile *profile, const struct summary *summary,
                          const struct record_settings *settings,
                          const struct measured_usage *measured)
{
    struct comparison comparison = {
        .profile = profile,
        .summary = summary,
        .settings = settings,
        .measured = measured,
        .cause = signal_engine_cause(profile),
        .uses_signals = strcmp(profile_property(profile, "engine") ?: "", "signal") == 0};
    survey_events(&comparison);
    struct target_usage usage = compare(&comparison);
    if (measured->is_known)
        target_usage_store(profile, &usage);
    for (enum hidden_time kind = 0; kind < HIDDEN_TIME_COUNT; kind++) {
        OWNED_MEMORY char *remedy = usage.hidden_ns[kind] ? remedy_for(&comparison, kind) : NULL;
        if (remedy)
            target_usage_store_remedy(profile, kind, remedy);
    }
    OWNED_MEMORY char *reason = explain_silent_event(&comparison);
    if (summary->samples && reason)
        profile_add_note(profile, "events", reason);
    if (summary->samples)
        return;
    reason = reason ?: explain_empty(&comparison, &usage);
    target_usage_store_why_empty(profile, reason);
}
