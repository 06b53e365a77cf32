#include "record/session.h"

#include "base/clock.h"
#include "kernel/obstacle.h"
#include "profile/writer.h"
#include "record/engine.h"
#include "record/output.h"
#include "record/pipeline.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/utsname.h>

/* With the time that records wait in a ring, a killed recorder loses less than a second. */
#define FLUSH_PERIOD_NS (700 * NS_PER_MS)

enum {
    QUEUE_BYTES_PER_CPU = 8 << 20,
    LEAST_QUEUE_BYTES = 32 << 20,
    MOST_QUEUE_BYTES = 512 << 20,
    /* These bound the memory of a long recording. */
    SEGMENT_STACKS = 1 << 20,
    SEGMENT_THREADS = 1 << 16,
};

struct session {
    struct session_settings settings;
    struct profile profile;
    struct summary summary;
    struct output output;
    struct writer *writer;
    struct sink writer_sink;
    struct queue *queue;
    struct pipeline *pipeline;
    struct engine *engine;
    int epoll;
    uint64_t flush_ns, deadline_ns;
    enum session_end end;
    bool has_write_failed;
};

#define PASS_ON(session, kind, item)                                                               \
    do {                                                                                           \
        const struct sink *sinks[] = {&(session)->writer_sink, &(session)->settings.watcher};      \
        for (size_t i = 0; i < ARRAY_COUNT(sinks); i++)                                            \
            if (sinks[i]->kind)                                                                    \
                sinks[i]->kind(sinks[i]->context, item);                                           \
    } while (0)

static void take_sample(void *context, const struct sample *sample)
{
    struct session *session = context;
    summary_add(&session->summary, &session->profile, sample);
    PASS_ON(session, sample, sample);
}

static void take_change(void *session, const struct change *change)
{
    PASS_ON((struct session *)session, change, change);
}

static void take_loss(void *session, const struct loss *loss)
{
    PASS_ON((struct session *)session, loss, loss);
}

static void set_number(struct profile *profile, const char *key, uint64_t number)
{
    OWNED_MEMORY char *text = string_format("%" PRIu64, number);
    profile_set_property(profile, key, text);
}

static void describe_run(struct profile *profile, const struct record_settings *settings)
{
    struct utsname system;
    uname(&system);
    profile_set_property(profile, "producer", "sonde " SONDE_VERSION);
    profile_set_property(profile, "host", system.nodename);
    profile_set_property(profile, "kernel", system.release);
    profile_set_property(profile, "arch", system.machine);
    set_number(profile, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
    set_number(profile, "clock", settings->clock);
    set_number(profile, "start_ns", clock_ns(settings->clock));
    set_number(profile, "start_wall_ns", clock_ns(CLOCK_REALTIME));
    if (settings->scope.shard_count) {
        set_number(profile, "shard_count", settings->scope.shard_count);
        set_number(profile, "shard_chosen", settings->scope.shard_chosen);
    }
    SCOPED(buffer) struct buffer command = {0};
    for (char *const *word = settings->command; word && *word; word++) {
        buffer_put_text(&command, word == settings->command ? "" : " ");
        buffer_put_text(&command, *word);
    }
    if (command.count)
        profile_set_property(profile, "command", buffer_text(&command));
}

static size_t queue_bytes(const struct record_settings *settings)
{
    uint64_t by_cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * QUEUE_BYTES_PER_CPU;
    return settings->queue_bytes ? settings->queue_bytes
                                 : MIN(MAX(by_cpus, LEAST_QUEUE_BYTES), MOST_QUEUE_BYTES);
}

static struct error *watch(struct session *session, int fd)
{
    if (epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_errno("cannot wait for samples");
    return NULL;
}

static bool has_kernel_frames(const struct profile *profile)
{
    vector_each (event, &profile->events)
        if (event->name && !(event->flags & (EVENT_NO_KERNEL | EVENT_FOLLOWER | EVENT_OFF_CPU)))
            return true;
    return false;
}

static void note_hidden_kernel(struct profile *profile)
{
    OWNED(error)
    struct error *obstacle = has_kernel_frames(profile) ? error_wrap(obstacle_kernel_addresses(),
                                                                     "kernel frames have no names")
                                                        : NULL;
    if (obstacle)
        profile_add_note(profile, "kernel", obstacle->message);
}

struct error *session_create(const struct session_settings *settings, struct session **out)
{
    OWNED(session) struct session *session = NEW(struct session);
    session->settings = *settings;
    session->output.fd = -1;
    session->epoll = epoll_create1(EPOLL_CLOEXEC);
    profile_init(&session->profile);
    if (settings->output) {
        TRY(output_init(&session->output, settings->output));
        session->writer = writer_create(session->output.fd, &session->profile);
        session->writer_sink = writer_sink(session->writer);
    }
    describe_run(&session->profile, settings->record);
    TRY(queue_create(queue_bytes(settings->record), &session->queue));
    TRY(engine_open(&(struct engine_context){settings->record, session->queue, &session->profile},
                    &session->engine));
    note_hidden_kernel(&session->profile);
    session->pipeline = pipeline_create(
        &(struct pipeline_settings){&session->profile,
                                    settings->knowledge,
                                    {session, take_sample, take_change, take_loss},
                                    arch_native_machine(),
                                    .is_live = true,
                                    .clock = settings->record->clock,
                                    .scope = &settings->record->scope,
                                    .has_kernel_frames = has_kernel_frames(&session->profile)});
    TRY(watch(session, queue_fd(session->queue)));
    if (session->engine->launch)
        TRY(watch(session, launch_fd(session->engine->launch)));
    *out = MOVE(session);
    return NULL;
}

static struct error *flush(struct session *session)
{
    session->flush_ns = monotonic_ns() + FLUSH_PERIOD_NS;
    if (!session->writer)
        return NULL;
    struct error *error = writer_flush(session->writer);
    session->has_write_failed = error;
    if (!error && (session->profile.stacks.count > SEGMENT_STACKS ||
                   session->profile.threads.count > SEGMENT_THREADS)) {
        writer_begin_segment(session->writer);
        pipeline_restart(session->pipeline);
    }
    return error_wrap(error, "%s", session->settings.output);
}

static void meet_running_targets(struct session *session)
{
    const struct targets *targets = &session->settings.record->targets;
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(targets, &pids);
    vector_each (pid, &pids)
        pipeline_meet(session->pipeline, *pid, targets_are_tasks(targets));
}

struct error *session_start(struct session *session)
{
    /* A full disk shows now, before the command runs or an earlier recording is moved. */
    TRY(flush(session));
    meet_running_targets(session);
    if (session->engine->start)
        TRY(session->engine->start(session->engine));
    if (session->engine->launch)
        TRY(launch_release(session->engine->launch));
    uint64_t duration_ns = session->settings.record->duration_ns;
    session->deadline_ns = duration_ns ? monotonic_ns() + duration_ns : UINT64_MAX;
    return output_commit(&session->output);
}

int session_fd(const struct session *session)
{
    return session->epoll;
}

int session_timeout_ms(const struct session *session)
{
    return milliseconds_until(MIN(session->flush_ns, session->deadline_ns));
}

static void push_record(void *pipeline, const struct record *record)
{
    pipeline_push(pipeline, record);
}

struct error *session_step(struct session *session)
{
    queue_consume(session->queue, push_record, session->pipeline);
    uint64_t now = monotonic_ns();
    if (session->engine->launch && launch_has_ended(session->engine->launch))
        session->end = SESSION_COMMAND_ENDED;
    else if (session->engine->have_targets_ended)
        session->end = SESSION_TARGETS_ENDED;
    else if (now >= session->deadline_ns)
        session->end = SESSION_TIME_IS_UP;
    return now >= session->flush_ns ? flush(session) : NULL;
}

void session_forget(struct session *session)
{
    pipeline_restart(session->pipeline);
    map_deinit(&session->summary.pids);
}

enum session_end session_end(const struct session *session)
{
    return session->end;
}

struct error *session_finish(struct session *session, struct stop_request request)
{
    struct engine *engine = session->engine;
    engine->stop(engine);
    set_number(&session->profile, "end_ns", clock_ns(session->settings.record->clock));
    queue_consume(session->queue, push_record, session->pipeline);
    struct error *error = NULL;
    if (session->writer && !session->has_write_failed)
        error = error_wrap(writer_finish(session->writer), "%s", session->settings.output);
    output_deinit(&session->output);
    if (engine->launch && (request.signal || session->end != SESSION_COMMAND_ENDED))
        launch_end(engine->launch, request);
    return error;
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    engine_destroy(session->engine);
    pipeline_destroy(session->pipeline);
    queue_destroy(session->queue);
    writer_destroy(session->writer);
    output_deinit(&session->output);
    summary_deinit(&session->summary);
    profile_deinit(&session->profile);
    fd_cleanup(&session->epoll);
    free(session);
}

struct profile *session_profile(struct session *session)
{
    return &session->profile;
}

const struct summary *session_summary(const struct session *session)
{
    return &session->summary;
}

uint64_t session_bytes_written(const struct session *session)
{
    return session->writer ? writer_bytes_written(session->writer) : 0;
}

int session_command_status(const struct session *session)
{
    return launch_status(session->engine->launch);
}
