/* The engine that samples through perf events. */
#include "engine/drainer.h"
#include "engine/engine.h"
#include "engine/preload.h"
#include "engine/python_command.h"
#include "engine/sampling_plan.h"
#include "os/time_namespace.h"
#include "profile/perf_event.h"

#include <time.h>

enum {
    /* Each sample takes its whole stack copy in the ring, however little of it is valid. */
    RING_SAMPLES = 128,
    MIN_RING_BYTES = 512 * 1024,
    MAX_RING_BYTES = 16 << 20,
    /* On a busy machine the reader can wait for a few ticks before it runs. */
    RING_MS = 10,
    ALL_RINGS_BYTES = 256 << 20,
    /* The first is what a common limit on locked memory leaves beside the other two rings. */
    UNPRIVILEGED_SWITCH_BYTES = 128 * 1024,
    SWITCH_BYTES = 1 << 20,
};

struct perf_engine {
    struct engine engine;
    struct profile *profile;
    struct sampling sampling;
    VECTOR(event_id) profile_events;
    struct targets targets; /* those of the settings, on all CPUs */
    struct drainer drainer;
};

static struct drainer *drainer_of(void *engine)
{
    return &((struct perf_engine *)engine)->drainer;
}

static struct error *start(struct engine *engine)
{
    return drainer_start(drainer_of(engine));
}

static void stop(struct engine *engine)
{
    drainer_stop(drainer_of(engine));
    const char *suspicion = drainer_of(engine)->python_capture
                                ? preload_suspicion(launch_status(engine->launch))
                                : NULL;
    if (suspicion)
        profile_add_note(((struct perf_engine *)engine)->profile, "engine", suspicion);
}

static void set_paused(struct engine *engine, bool is_paused)
{
    struct drainer *drainer = drainer_of(engine);
    if (drainer->off_cpu && !is_paused)
        off_cpu_source_resume(drainer->off_cpu);
    event_set_pause(drainer->set, is_paused);
    if (drainer->python_capture)
        python_capture_pause(drainer->python_capture, is_paused);
    if (drainer->probes && is_paused)
        probe_watch_pause(drainer->probes, perf_clock_ns(drainer->settings->clock));
}

static void destroy(struct engine *base)
{
    struct perf_engine *engine = (struct perf_engine *)base;
    drainer_deinit(&engine->drainer);
    launch_destroy(base->launch);
    probe_watch_destroy(engine->drainer.probes);
    event_set_destroy(engine->drainer.set);
    off_cpu_source_destroy(engine->drainer.off_cpu);
    rings_destroy(engine->drainer.rings);
    bpf_stacks_destroy(engine->drainer.bpf_stacks);
    python_capture_destroy(engine->drainer.python_capture);
    sampling_deinit(&engine->sampling);
    vector_free(&engine->profile_events);
    free(engine);
}

static size_t power_of_two_above(size_t size)
{
    size_t power = sysconf(_SC_PAGESIZE);
    while (power <= size)
        power *= 2;
    return power;
}

static struct error *create_rings(struct drainer *drainer)
{
    const struct record_settings *settings = drainer->settings;
    struct cpus cpus = {0};
    vector_each (event, &drainer->set->open)
        if (drainer->sampling->roles.items[event->event] == ROLE_SAMPLED ||
            drainer->sampling->roles.items[event->event] == ROLE_TIMING)
            cpus_add(&cpus, event->cpu);
    if (!cpus_count(&cpus))
        return error_new("none of the events counts on the chosen CPUs");
    size_t copy_bytes =
        settings->call_graph == CALL_GRAPH_COPY ? sampling_stack_bytes(settings) : 0;
    /* On a whole machine, a wakeup for each mapping would cost more than it saves. */
    struct rings_settings wanted = {.min_sample_bytes = power_of_two_above(copy_bytes + 4096),
                                    .clock = settings->clock,
                                    .wake_for_tracking = !targets_are_cpus(&settings->targets),
                                    .has_full_copies = drainer->sampling->twins.count};
    if (settings->off_cpu)
        wanted.switch_bytes =
            drainer->off_cpu->choice == CHOICE_NONE ? UNPRIVILEGED_SWITCH_BYTES : SWITCH_BYTES;
    wanted.sample_bytes = MAX(power_of_two_above(copy_bytes * RING_SAMPLES), MIN_RING_BYTES);
    uint64_t burst_bytes = sampling_peak_bytes(drainer->sampling) / 1000 * RING_MS;
    while (wanted.sample_bytes < MIN(burst_bytes, MAX_RING_BYTES))
        wanted.sample_bytes *= 2;
    while (wanted.sample_bytes > MIN_RING_BYTES &&
           wanted.sample_bytes * (1 + wanted.has_full_copies) > ALL_RINGS_BYTES / cpus_count(&cpus))
        wanted.sample_bytes /= 2;
    if (settings->ring_pages)
        wanted.sample_bytes = settings->ring_pages * sysconf(_SC_PAGESIZE);
    if (wanted.sample_bytes < wanted.min_sample_bytes && copy_bytes)
        return error_usage("a ring of %zu KB cannot hold a stack copy of %zu bytes: raise -m, or "
                           "lower the size in --call-graph dwarf,BYTES",
                           wanted.sample_bytes / 1024, copy_bytes);
    if (sampling_completes_stacks(settings))
        drainer->bpf_stacks = bpf_stacks_create(&(struct bpf_stacks_settings){
            .kernel_copy_bytes = copy_bytes, .cpu_count = cpus_count(&cpus)});
    return rings_create(&cpus, &wanted, &drainer->rings);
}

/* The first descriptors are connected once the set is complete, and has given back its own rings.
 */
static struct error *connect_late(void *engine, const struct open_event *event)
{
    return drainer_of(engine)->rings ? drainer_connect(drainer_of(engine), event) : NULL;
}

static void count_lost(void *engine, const struct open_event *event)
{
    drainer_count_lost(drainer_of(engine), event);
}

static void note_gap(void *engine, const struct cpu_gap *gap)
{
    drainer_note_gap(drainer_of(engine), gap);
}

/* Code that runs on a chosen CPU can be mapped on any other, so -C confines all but the tracking.
 */
static void confine_to_chosen_cpus(struct perf_engine *engine, const struct targets *targets)
{
    engine->targets = *targets;
    engine->targets.all = targets_are_cpus(targets);
    engine->targets.cpus = (struct cpus){0};
    for (size_t index = 0; index < engine->sampling.events.count; index++)
        if (cpus_count(&targets->cpus) && engine->sampling.roles.items[index] != ROLE_TRACKING)
            event_confine(&engine->sampling.events.items[index], &targets->cpus);
}

static struct error *open_events(struct perf_engine *engine, int32_t command_pid)
{
    struct drainer *drainer = &engine->drainer;
    TRY(targets_check_cpus(&drainer->settings->targets));
    confine_to_chosen_cpus(engine, &drainer->settings->targets);
    uint64_t period_ms = drainer->settings->source.read_period_ms;
    TRY(event_set_create(&(struct event_set_settings){.events = &engine->sampling.events,
                                                      .targets = &engine->targets,
                                                      .command_pid = command_pid,
                                                      .per_cpu = true,
                                                      .starts_later = true,
                                                      .starts_paused = drainer->settings->delay_ns,
                                                      .context = engine,
                                                      .opened = connect_late,
                                                      .closing = count_lost,
                                                      .gap = note_gap,
                                                      .refresh_period_ms = period_ms},
                         &drainer->set));
    if (!drainer->set->open.count && targets_are_tasks(&engine->targets))
        return error_new("the target has ended");
    TRY(create_rings(drainer));
    if (drainer->python_capture)
        python_capture_share_event(drainer->python_capture,
                                   drainer->bpf_stacks ? bpf_stacks_program_fd(drainer->bpf_stacks)
                                                       : -1);
    vector_each (event, &drainer->set->open)
        TRY(drainer_connect(drainer, event));
    if (engine->sampling.probes.pmu_type)
        drainer->probes = probe_watch_create(&engine->sampling, drainer->queue);
    if (drainer->off_cpu)
        drainer->off_cpu->probes = drainer->probes;
    /* Before /proc is read, so that no change falls between that and the first record. */
    event_set_enable_early(drainer->set, engine->sampling.events.count - 1);
    return NULL;
}

/* The first of two. */
static event_id add_off_cpu_events(struct profile *profile, uint32_t position)
{
    struct event blocked = {.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                            .period = 1,
                            .name = profile_intern(profile, OFF_CPU_NAME),
                            .type = PERF_TYPE_SOFTWARE,
                            .flags = EVENT_OFF_CPU | EVENT_COUNTS_TIME,
                            .position = position};
    struct event preempted = blocked;
    preempted.name = profile_intern(profile, PREEMPTED_NAME);
    preempted.flags |= EVENT_PREEMPTED;
    event_id id = row_set_intern(&profile->events, blocked);
    (void)row_set_intern(&profile->events, preempted);
    return id;
}

static event_id add_event(struct profile *profile, const struct sampling *sampling, size_t index,
                          uint32_t position)
{
    const struct event_spec *spec = &sampling->events.items[index];
    enum event_role role = sampling->roles.items[index];
    if (role == ROLE_SWITCHES)
        return add_off_cpu_events(profile, position);
    if (role != ROLE_SAMPLED && role != ROLE_FOLLOWER)
        return 0;
    struct event event = event_from_attr(profile, spec->name, &spec->attr, position);
    /* The places of one probe are one event, however they were opened. */
    if (spec->is_probe) {
        event.type = sampling->probes.pmu_type;
        event.config = event.config1 = event.config2 = event.position = 0;
    }
    if (role == ROLE_FOLLOWER)
        event.flags |= EVENT_FOLLOWER;
    return row_set_intern(&profile->events, event);
}

static void describe(struct perf_engine *engine, const struct engine_context *context)
{
    const struct sampling *sampling = &engine->sampling;
    size_t earlier = context->profile->events.count - 1; /* those of other sources */
    vector_each (event, &sampling->events)
        engine_tell_apart(context->profile, earlier, event);
    for (size_t index = 0; index < sampling->events.count; index++)
        vector_push(&engine->profile_events,
                    add_event(context->profile, sampling, index, earlier + index));
    engine->drainer.profile_events = engine->profile_events.items;
    vector_each (notice, &sampling->notices)
        profile_add_note(context->profile, "events", *notice);
    if (engine->drainer.set->is_inexact)
        profile_add_note(context->profile, "attach", INEXACT_ATTACH_NOTE);
    size_t ring_bytes = rings_sample_bytes(engine->drainer.rings);
    if (ring_bytes < context->settings->ring_pages * sysconf(_SC_PAGESIZE)) {
        OWNED_MEMORY char *text = string_format("rings have %zu KB, less than was asked for, as no "
                                                "more memory can be locked (ulimit -l)",
                                                ring_bytes / 1024);
        profile_add_note(context->profile, "rings", text);
    }
    profile_set_property(context->profile, "engine", "perf");
}

static struct error *open_engine(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    struct perf_engine *engine = NEW(struct perf_engine);
    OWNED(engine) struct engine *base = &engine->engine;
    engine->profile = context->profile;
    base->start = start;
    base->stop = stop;
    base->pause = set_paused;
    base->destroy = destroy;
    base->holds_records = true;
    /* A proof rests on the order of times, and the wall clock can be set back. */
    base->allows_watchpoints =
        sampling_completes_stacks(settings) &&
        (settings->clock == CLOCK_MONOTONIC || settings->clock == CLOCK_MONOTONIC_RAW);
    engine->drainer = (struct drainer){.settings = settings,
                                       .sampling = &engine->sampling,
                                       .queue = context->queue,
                                       .have_targets_ended = &base->have_targets_ended,
                                       .must_catch_up = &base->must_catch_up};

    launch_raise_own_descriptor_limit();
    struct python_capture *capture =
        context->launch ? NULL : python_capture_create(settings, context->queue);
    engine->drainer.python_capture = capture;
    engine->drainer.reads_python = !capture && !settings->no_runtimes &&
                                   settings->call_graph == CALL_GRAPH_COPY &&
                                   python_is_among_targets(&settings->targets, settings->command);
    engine->sampling.needs_clock = capture;
    TRY(sampling_plan(settings, &engine->sampling));
    if (capture)
        TRY(python_capture_launch(capture, &engine->sampling, &base->launch));
    int32_t command_pid;
    TRY(engine_launch(base, context, &command_pid));
    if (settings->off_cpu)
        engine->drainer.off_cpu = off_cpu_source_create(settings, &engine->sampling);
    TRY(open_events(engine, command_pid));
    describe(engine, context);
    *out = MOVE(base);
    return NULL;
}

static bool is_requested(const struct record_settings *settings)
{
    return settings->engine == ENGINE_PERF;
}

const struct engine_type perf_engine_type = {.is_requested = is_requested, .open = open_engine};
