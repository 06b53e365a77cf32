#include "session/source.h"

#include "engine/engine_choice.h"
#include "perf/lease.h"
#include "perf/obstacle.h"
#include "pipeline/pipeline.h"

enum {
    /* The queue holds the samples of other processes meanwhile. */
    DEFAULT_PROC_TIMEOUT_MS = 1000,
    QUEUE_BYTES_PER_CPU = 8 << 20,
    MIN_QUEUE_BYTES = 32 << 20,
    MAX_QUEUE_BYTES = 512 << 20,
};

static size_t queue_bytes(const struct record_settings *settings)
{
    uint64_t by_cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * QUEUE_BYTES_PER_CPU;
    return settings->queue_bytes ? settings->queue_bytes
                                 : MIN(MAX(by_cpus, MIN_QUEUE_BYTES), MAX_QUEUE_BYTES);
}

static bool samples_the_kernel(const struct profile *profile, event_id first)
{
    for (event_id id = first; id < profile->events.count; id++)
        if (!(profile->events.items[id].flags & (EVENT_NO_KERNEL | EVENT_FOLLOWER | EVENT_OFF_CPU)))
            return true;
    return false;
}

static void note_hidden_kernel(struct profile *profile)
{
    OWNED(error) struct error *obstacle = obstacle_kernel_addresses();
    obstacle = error_wrap(obstacle, "kernel frames have no names");
    if (obstacle)
        profile_add_note(profile, "kernel", obstacle->message);
}

static struct live_settings live_settings_of(const struct record_settings *settings,
                                             bool has_kernel_frames)
{
    const struct source_settings *source = &settings->source;
    /* Even an empty scope leaves out kernel threads that would have no frames. */
    bool has_scope =
        scope_is_set(&settings->scope) || source->no_kernel_frames || source->is_always_on;
    return (struct live_settings){
        .clock = settings->clock,
        .admission = {.scope = has_scope ? &settings->scope : NULL,
                      .has_kernel_frames = has_kernel_frames,
                      .skips_cmdlines =
                          source->is_always_on && !scope_needs_cmdlines(&settings->scope),
                      .proc_timeout_ms = source->proc_timeout_ms ? source->proc_timeout_ms
                                                                 : DEFAULT_PROC_TIMEOUT_MS},
        .reads_runtimes = !settings->no_runtimes,
        .only_counts = source->only_counts};
}

struct error *source_open(struct source *source, const struct record_settings *settings,
                          const struct source_context *context)
{
    struct profile *profile = context->profile;
    event_id first_event = profile->events.count;
    source->settings = settings;
    TRY(queue_create(queue_bytes(settings), &source->queue));
    queue_share_count(source->queue, context->queued_bytes);
    TRY(engine_open(&(struct engine_context){.settings = settings,
                                             .queue = source->queue,
                                             .profile = profile,
                                             .launch = context->launch},
                    &source->engine));
    bool has_kernel_frames =
        !settings->source.no_kernel_frames && samples_the_kernel(profile, first_event);
    if (has_kernel_frames)
        note_hidden_kernel(profile);
    struct live_settings live = live_settings_of(settings, has_kernel_frames);
    live.uses_watchpoints = source->engine->allows_watchpoints;
    source->pipeline =
        pipeline_create(&(struct pipeline_settings){.profile = profile,
                                                    .registry = context->registry,
                                                    .sink = context->sink,
                                                    .kernel_machine = arch_native_machine(),
                                                    .jobs = settings->jobs,
                                                    .live = &live,
                                                    .late_names = context->late_names});
    return NULL;
}

struct error *source_start(struct source *source)
{
    const struct targets *targets = &source->settings->targets;
    OWNED_VECTOR id_list pids = {0};
    if (!source->settings->source.only_counts)
        targets_list_processes(targets, &pids);
    vector_each (pid, &pids)
        pipeline_meet(source->pipeline, *pid, targets_are_tasks(targets));
    return source->engine->start ? source->engine->start(source->engine) : NULL;
}

static void push_record(void *context, const struct record *queued)
{
    const struct source *source = context;
    struct record record = *queued;
    if (record.kind == RECORD_SAMPLE) {
        record.sample.omits_kernel_frames = source->settings->source.no_kernel_frames;
        record.sample.omits_user_frames = source->settings->source.no_user_frames;
        if (record.sample.omits_user_frames)
            record.sample.call_graph = CALL_GRAPH_NONE;
    }
    pipeline_push(source->pipeline, &record);
}

void source_consume(struct source *source)
{
    queue_consume(source->queue, push_record, source);
    pipeline_flush(source->pipeline);
}

static void count_sample(void *count, const struct record *record)
{
    lease_return(record->lease);
    *(uint64_t *)count +=
        record->kind == RECORD_LOST_IN_QUEUE ? record->lost.count : record->kind == RECORD_SAMPLE;
}

uint64_t source_discard(struct source *source)
{
    uint64_t count = 0;
    queue_consume(source->queue, count_sample, &count);
    return count;
}

void source_close(struct source *source)
{
    engine_destroy(MOVE(source->engine));
    pipeline_destroy(MOVE(source->pipeline));
    queue_destroy(MOVE(source->queue));
}
