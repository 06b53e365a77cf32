#include "engine/sampling_plan.h"

#include "engine/full_copies.h"
#include "engine/requested_events.h"
#include "engine/resting_clock.h"
#include "perf/build_id_probe.h"
#include "perf/event_fit.h"
#include "perf/ring.h"
#include "runtime/go_targets.h"

#include <errno.h>

static struct error *add_own(struct sampling *sampling, const char *name,
                             struct perf_event_attr attr, enum event_role role)
{
    struct event_spec event = {.name = string_copy(name), .attr = attr, .has_modifiers = true};
    struct error *error = event_fit(&event);
    if (error) {
        free(event.name);
        return error;
    }
    vector_push(&sampling->events, event);
    vector_push(&sampling->roles, role);
    return NULL;
}

/* Only with a period of 1 are two events sure to sample the same faults. */
static bool needs_twin(const struct sampling *sampling, size_t index)
{
    const struct event_spec *event = &sampling->events.items[index];
    return sampling->roles.items[index] == ROLE_SAMPLED && sampling_counts_faults(&event->attr) &&
           !event->attr.freq && event->attr.sample_period == 1 && !event->cpus &&
           !event->attr.pinned && event->attr.sample_stack_user > 2 * SHORT_COPY_BYTES;
}

static struct error *add_twins(struct sampling *sampling)
{
    for (size_t index = 0, count = sampling->events.count; index < count; index++) {
        if (!needs_twin(sampling, index))
            continue;
        struct perf_event_attr attr = sampling->events.items[index].attr;
        attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_READ);
        attr.read_format = 0;
        TRY(add_own(sampling, "the event that copies whole stacks", attr, ROLE_FULL_COPY));
        sampling->events.items[index].attr.sample_stack_user = SHORT_COPY_BYTES;
        map_set(&sampling->twins, index, sampling->events.count);
        map_set(&sampling->twins, sampling->events.count - 1, index + 1);
    }
    return NULL;
}

static struct perf_event_attr dummy_event(const struct record_settings *settings)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    sampling_ask_for_records(settings, &attr);
    return attr;
}

static struct error *add_watchdog(const struct record_settings *settings, struct sampling *sampling)
{
    struct perf_event_attr attr = dummy_event(settings);
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    /* In step with the sampler, it could always fall into the kernel's work for that. */
    uint64_t interval_ns = sampling_interval_ns(sampling);
    attr.sample_period = WATCHDOG_INTERVALS * interval_ns + interval_ns / 3;
    return add_own(sampling, "the event that watches Python's sampler", attr, ROLE_WATCHDOG);
}

static struct error *add_blocking(const struct record_settings *settings, struct sampling *sampling)
{
    /* Primes, so that a loop with a few waits in it has each of them sampled. */
    static const uint64_t periods[BLOCKING_EVENTS] = {1, 17, 211};
    for (size_t i = 0; i < (sampling_takes_every_wait(settings) ? 1 : BLOCKING_EVENTS); i++) {
        struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                       .sample_period = periods[i]};
        TRY(sampling_ask_for_samples(settings, &attr));
        TRY(add_own(sampling, OFF_CPU_NAME, attr, ROLE_BLOCKING));
    }
    return NULL;
}

/* A switch happens in the kernel, so its sample takes privilege. Its record takes none. */
static struct error *add_off_cpu(const struct record_settings *settings, struct sampling *sampling)
{
    OWNED(error) struct error *refusal = add_blocking(settings, sampling);
    if (refusal && refusal->code != EACCES && refusal->code != EPERM)
        return MOVE(refusal);
    if (refusal)
        vector_push(&sampling->notices,
                    string_copy("all blocked time is counted, but brief waits are only probed and "
                                "none has a waker; for more, set kernel.perf_event_paranoid to 1, "
                                "or run as root"));
    struct perf_event_attr switches = dummy_event(settings);
    switches.context_switch = true;
    return add_own(sampling, "the event that tracks context switches", switches, ROLE_SWITCHES);
}

static struct error *add_tracking(const struct record_settings *settings, struct sampling *sampling)
{
    struct perf_event_attr attr = dummy_event(settings);
    attr.comm = attr.comm_exec = attr.task = true;
    attr.mmap = attr.mmap2 = !settings->source.only_counts;
    attr.build_id = attr.mmap && build_ids_spare_others();
    attr.ksymbol = attr.mmap;
    return add_own(sampling, "the event that tracks processes", attr, ROLE_TRACKING);
}

/* Since Linux 6.12, tasks whose samples read a count keep their events: see probe_anchors.h. */
static bool forbid_swaps(struct event_spec *tracking)
{
    struct event_spec asking = *tracking;
    asking.attr.sample_type |= PERF_SAMPLE_READ;
    asking.attr.inherit = true;
    if (error_discard(event_fit(&asking)))
        return false;
    tracking->attr.sample_type |= PERF_SAMPLE_READ;
    return true;
}

/* On hybrid CPUs each kind of core has its own copy of the group. */
static void apply_source(const struct source_settings *source, struct event_list *events)
{
    size_t position = 0;
    vector_each (event, events) {
        position = event->is_follower ? position + 1 : 0;
        if (position >= source->members.count)
            continue;
        const struct group_member *member = &source->members.items[position];
        if (member->filter && event->attr.type == PERF_TYPE_TRACEPOINT)
            event->filter = string_copy(member->filter);
        if (member->label) {
            free(event->name);
            event->name = string_copy(member->label);
        }
        if (cpus_count(&source->cpus))
            event_confine(event, &source->cpus);
        event->is_optional = source->ignores_open_failure;
    }
}

struct error *sampling_plan_polled(const struct record_settings *settings,
                                   struct sampling *sampling)
{
    vector_each (request, &settings->events)
        TRY(event_list_parse(&sampling->events, request->names));
    vector_each (event, &sampling->events)
        TRY(event_fit(event));
    apply_source(&settings->source, &sampling->events);
    return NULL;
}

/* The chain costs every sample, so a mere chance of Go gets it only at a set rate. */
static void ask_for_chains_of_go(const struct record_settings *settings, struct event_list *events)
{
    if (settings->call_graph != CALL_GRAPH_COPY || settings->no_runtimes ||
        settings->source.no_user_frames)
        return;
    enum go_presence go = go_among_targets(&settings->targets, settings->command);
    vector_each (event, events)
        if (go == GO_PRESENT ||
            (go == GO_POSSIBLE && event->attr.freq && !settings->source.is_always_on))
            event->attr.exclude_callchain_user = false;
}

struct error *sampling_plan(const struct record_settings *settings, struct sampling *sampling)
{
    sampling->probes.files =
        (struct probed_files){.targets = &settings->targets, .command = settings->command};
    vector_each (request, &settings->events)
        TRY(requested_events_add(settings, sampling, request));
    apply_source(&settings->source, &sampling->events);
    if (!settings->events.count)
        TRY(requested_events_add_default(settings, sampling));
    /* Whoever sizes the ring has a budget, which a second one would break. */
    if (!settings->ring_pages)
        TRY(add_twins(sampling));
    TRY(requested_events_add_spans(settings, sampling));
    TRY(requested_events_confine_probes(settings, sampling));
    if (sampling->needs_clock && sampling->events.items[0].attr.exclude_kernel &&
        !settings->off_cpu)
        TRY(add_watchdog(settings, sampling));
    vector_each (event, &sampling->events)
        event->is_pausable = true;
    if (settings->off_cpu)
        TRY(add_off_cpu(settings, sampling));
    ask_for_chains_of_go(settings, &sampling->events);
    TRY(add_tracking(settings, sampling));
    sampling->needs_anchors = sampling->probes.named &&
                              !forbid_swaps(&sampling->events.items[sampling->events.count - 1]);
    return NULL;
}
