#include "record/source.h"

#include "kernel/obstacle.h"
#include "pipeline/pipeline.h"

enum {
    QUEUE_BYTES_PER_CPU = 8 << 20,
    LEAST_QUEUE_BYTES = 32 << 20,
    MOST_QUEUE_BYTES = 512 << 20,
};

static size_t queue_bytes(const struct record_settings *settings)
{
    uint64_t by_cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * QUEUE_BYTES_PER_CPU;
    return settings->queue_bytes ? settings->queue_bytes
                                 : MIN(MAX(by_cpus, LEAST_QUEUE_BYTES), MOST_QUEUE_BYTES);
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

struct error *source_open(struct source *source, const struct record_settings *settings,
                          const struct source_context *context)
{
    struct profile *profile = context->profile;
    event_id first_event = profile->events.count;
    source->settings = settings;
    TRY(queue_create(queue_bytes(settings), &source->queue));
    queue_share_count(source->queue, context->queued_bytes);
    TRY(engine_open(&(struct engine_context){settings, source->queue, profile, context->launch},
                    &source->engine));
    bool has_kernel_frames =
        !settings->source.no_kernel_frames && samples_the_kernel(profile, first_event);
    if (has_kernel_frames)
        note_hidden_kernel(profile);
    source->pipeline = pipeline_create(&(struct pipeline_settings){
        profile, context->registry, context->sink, arch_native_machine(), .is_live = true,
        .clock = settings->clock, .scope = &settings->scope, .has_kernel_frames = has_kernel_frames,
        .late_names = context->late_names, .only_counts = settings->source.only_counts,
        .no_kernel_frames = settings->source.no_kernel_frames,
        .no_user_frames = settings->source.no_user_frames, .is_frugal = settings->source.is_frugal,
        .proc_timeout_ms = settings->source.proc_timeout_ms});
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

static void push_record(void *pipeline, const struct record *record)
{
    pipeline_push(pipeline, record);
}

void source_consume(struct source *source)
{
    queue_consume(source->queue, push_record, source->pipeline);
}

static void count_sample(void *count, const struct record *record)
{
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
