#include "session/session.h"

#include "base/clock.h"
#include "os/proc.h"
#include "pipeline/late_names.h"
#include "pipeline/pipeline.h"
#include "profile/writer.h"
#include "session/heap_sums.h"
#include "session/pauses.h"
#include "session/run_facts.h"
#include "session/snapshot_stream.h"
#include "session/sorter.h"
#include "session/source.h"
#include "session/usage_facts.h"

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/epoll.h>

/* With their waits in a ring, a killed recorder loses less than a second. */
#define FLUSH_PERIOD_NS (700 * NS_PER_MS)

/* A program that outruns Sonde never lets it. */
#define LONGEST_CATCHING_UP_NS (5 * NS_PER_SECOND)

/* These bound the memory of a long recording. */
enum {
    SEGMENT_STACKS = 1 << 20,
    SEGMENT_THREADS = 1 << 16,
    SEGMENT_SPANS = 1 << 20,
    SEGMENT_STRINGS = 1 << 20
};

struct lasting_note {
    char *kind, *text;
};

struct session {
    struct session_settings settings;
    struct profile profile;
    struct summary summary;
    struct usage_meter meter;
    struct hidden_code earlier_code;   /* of the segments that have ended */
    VECTOR(struct lasting_note) notes; /* each file has them */

    struct output output;
    struct writer *writer;
    struct sink writer_sink;
    struct flight_recorder flight_recorder;
    struct snapshot_facts snapshot;
    struct pauses pauses;
    struct heap_sums heap;
    struct late_names late_names;
    struct buffer resolved_names; /* those of them that this segment has got */
    struct sorter sorter;         /* for the writer, where there are several sources */

    VECTOR(struct source) sources; /* those that have not ended */
    atomic_size_t queued_bytes;
    struct launch *launch;
    bool owns_launch; /* once the source that launched it has ended */

    int epoll;
    uint64_t flush_ns, deadline_ns, clear_ns, resume_ns;
    enum session_end end;
    bool has_write_failed;
};

#define PASS(sink, kind, item) ((sink).kind ? (sink).kind((sink).context, item) : (void)0)

static bool must_sort(const struct session *session)
{
    return session->writer && session->settings.source_count > 1;
}

static void keep_sample(void *context, const struct sample *sample)
{
    struct session *session = context;
    summary_add(&session->summary, &session->profile, sample);
    if (UNLIKELY(session->profile.events.items[sample->event].flags & EVENT_HEAP))
        heap_sums_add(&session->heap, &session->profile, sample);
    if (must_sort(session))
        sorter_add_sample(&session->sorter, sample);
    else
        PASS(session->writer_sink, sample, sample);
    PASS(session->settings.watcher, sample, sample);
}

static void take_sample(void *context, const struct sample *sample)
{
    struct session *session = context;
    /* What was allocated before a pause can be freed in it. */
    if (UNLIKELY(event_is_bookkeeping(&session->profile.events.items[sample->event])))
        keep_sample(session, sample);
    else
        pauses_pass(&session->pauses, &session->profile, sample,
                    &(struct sink){.context = session, .sample = keep_sample});
}

static void take_change(void *context, const struct change *change)
{
    struct session *session = context;
    if (must_sort(session))
        vector_push(&session->sorter.changes, *change);
    else
        PASS(session->writer_sink, change, change);
    PASS(session->settings.watcher, change, change);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct session *session = context;
    PASS(session->writer_sink, loss, loss);
    PASS(session->settings.watcher, loss, loss);
}

static struct error *watch(struct session *session, int fd)
{
    if (epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_errno("cannot wait for samples");
    return NULL;
}

/* A stalled reader holds up the recording, but not the end of --duration. */
static struct error *put_bytes(void *context, struct span bytes)
{
    struct session *session = context;
    if (!session->flight_recorder.keep_ns)
        return output_write(&session->output, bytes, session->deadline_ns);
    flight_recorder_add(&session->flight_recorder, bytes);
    return NULL;
}

static void create_writer(struct session *session)
{
    session->writer = writer_create(session->output.fd, &session->profile);
    writer_set_output(session->writer, put_bytes, session);
    session->writer_sink = writer_sink(session->writer);
}

static void keep_note(struct session *session, const char *kind, const char *text)
{
    vector_push(&session->notes,
                (struct lasting_note){.kind = string_copy(kind), .text = string_copy(text)});
}

static struct error *add_source(struct session *session, const struct record_settings *settings)
{
    struct source *source = vector_at(&session->sources, session->sources.count);
    TRY(source_open(
        source, settings,
        &(struct source_context){.profile = &session->profile,
                                 .registry = session->settings.registry,
                                 .sink = {.context = session,
                                          .sample = take_sample,
                                          .change = take_change,
                                          .loss = take_loss},
                                 .queued_bytes = &session->queued_bytes,
                                 .launch = session->launch,
                                 .late_names = session->writer ? &session->late_names : NULL}));
    if (source->engine->launch) {
        session->launch = source->engine->launch;
        TRY(watch(session, launch_fd(session->launch)));
    }
    return watch(session, queue_fd(source->queue));
}

static struct error *add_sources(struct session *session)
{
    size_t count = MAX(session->settings.source_count, 1);
    for (size_t i = 0; i < count; i++) {
        struct error *error = add_source(session, &session->settings.record[i]);
        /* Only a config's sources have numbers that the user knows. */
        bool is_numbered = count > 1 && !session->settings.record->is_heap_only;
        TRY(is_numbered ? error_wrap(error, "source %zu", i + 1) : error);
    }
    return NULL;
}

static void close_sources(struct session *session)
{
    vector_each (source, &session->sources)
        source_close(source);
    vector_free(&session->sources);
    if (session->owns_launch)
        launch_destroy(session->launch);
    session->launch = NULL;
    session->owns_launch = false;
}

struct error *session_create(const struct session_settings *settings, struct session **out)
{
    OWNED(session) struct session *session = NEW(struct session);
    session->settings = *settings;
    session->output.fd = -1;
    session->epoll = epoll_create1(EPOLL_CLOEXEC);
    struct profile *profile = &session->profile;
    profile_init(profile);
    if (settings->output) {
        TRY(output_init(&session->output, settings->output));
        session->flight_recorder.keep_ns = settings->record->keep_last_ns;
        if (settings->record->keep_last_ns && !session->output.path && !settings->streams_snapshots)
            return error_usage("--keep-last writes files, and %s is a stream", settings->output);
        create_writer(session);
    }
    run_facts_describe(profile, settings->record, MAX(settings->source_count, 1));
    TRY(add_sources(session));
    run_facts_note_engines(profile, settings->record->clock);
    vector_each (note, &profile->notes)
        if (note->text)
            keep_note(session, profile_text(profile, note->kind),
                      profile_text(profile, note->text));
    *out = MOVE(session);
    return NULL;
}

static void restart_profile(struct session *session, bool is_new_file)
{
    summary_end_segment(&session->summary);
    heap_sums_end_segment(&session->heap, &session->profile, buffer_span(&session->resolved_names));
    session->resolved_names.count = 0;
    profile_restart(&session->profile);
    vector_each (source, &session->sources)
        pipeline_describe_again(source->pipeline, is_new_file);
}

static struct error *write_pending(struct session *session, bool is_last)
{
    if (!session->writer || session->has_write_failed)
        return NULL;
    sorter_drain(&session->sorter, &session->writer_sink);
    SCOPED(buffer) struct buffer names = {0};
    late_names_resolve(&session->late_names, &session->settings.registry->jit, &session->profile,
                       is_last, &names);
    writer_add_late_names(session->writer, buffer_span(&names));
    if (names.count)
        buffer_put(&session->resolved_names, names.items, names.count);
    struct error *error = is_last ? writer_finish(session->writer) : writer_flush(session->writer);
    session->has_write_failed = error;
    return error_wrap(error, "%s",
                      session->output.path ? session->output.path : session->settings.output);
}

static void add_lasting_notes(struct session *session)
{
    vector_each (note, &session->notes)
        profile_add_note(&session->profile, note->kind, note->text);
}

static void begin_segment(struct session *session)
{
    bool stands_alone = session->flight_recorder.keep_ns;
    session->earlier_code = session_hidden_code(session);
    writer_begin_segment(session->writer);
    restart_profile(session, stands_alone);
    if (!stands_alone)
        return;
    flight_recorder_end_segment(&session->flight_recorder);
    add_lasting_notes(session);
}

static struct error *flush(struct session *session)
{
    session->flush_ns = monotonic_ns() + FLUSH_PERIOD_NS;
    code_registry_trim(session->settings.registry);
    bool ends_segment =
        session->writer && (session->profile.stacks.count > SEGMENT_STACKS ||
                            session->profile.threads.count > SEGMENT_THREADS ||
                            session->profile.spans.count > SEGMENT_SPANS ||
                            strings_count(&session->profile.strings) > SEGMENT_STRINGS ||
                            flight_recorder_wants_segment(&session->flight_recorder));
    TRY(write_pending(session, false));
    if (ends_segment)
        begin_segment(session);
    return NULL;
}

static void plan_clearing(struct session *session)
{
    session->clear_ns = UINT64_MAX;
    uint64_t now = monotonic_ns();
    vector_each (source, &session->sources) {
        uint64_t period_ns = source->settings->source.clear_period_ms * NS_PER_MS;
        if (period_ns)
            session->clear_ns = MIN(session->clear_ns, now + period_ns);
    }
}

/* Only where one source samples all that the target does, into one file. */
static bool measures_usage(const struct session *session)
{
    const struct source_settings *source = &session->settings.record->source;
    return session->writer && session->settings.source_count <= 1 && session->sources.count &&
           !session->settings.record->may_pause && !session->flight_recorder.keep_ns &&
           !session->settings.record->heap_interval && !source->is_always_on &&
           !source->poll_period_ms && !cpus_count(&source->cpus);
}

static void stop_meter(struct session *session)
{
    usage_meter_stop(&session->meter, session->launch && launch_has_ended(session->launch));
}

void session_pause(struct session *session, bool is_paused)
{
    uint64_t now_ns = run_facts_now(&session->profile, session->settings.record->clock);
    session->resume_ns = UINT64_MAX;
    pauses_set(&session->pauses, is_paused, now_ns);
    vector_each (source, &session->sources)
        if (source->engine->pause)
            source->engine->pause(source->engine, is_paused);
}

static struct error *start_run(struct session *session)
{
    uint64_t delay_ns = session->settings.record->delay_ns;
    if (delay_ns || session->pauses.is_paused)
        session_pause(session, true);
    session->resume_ns = delay_ns ? add_saturating(monotonic_ns(), delay_ns) : UINT64_MAX;
    if (session->launch)
        take_change(session,
                    &(struct change){.time_ns = run_facts_now(&session->profile,
                                                              session->settings.record->clock),
                                     .kind = CHANGE_RUN,
                                     .pid = launch_pid(session->launch)});
    vector_each (source, &session->sources)
        TRY(source_start(source));
    if (measures_usage(session))
        usage_meter_start(&session->meter, &session->settings.record->targets,
                          session->launch ? launch_pid(session->launch) : 0);
    return session->launch ? launch_release(session->launch) : NULL;
}

static void stop_sources(struct session *session)
{
    vector_each (source, &session->sources)
        source->engine->stop(source->engine);
}

static void consume_sources(struct session *session)
{
    vector_each (source, &session->sources)
        source_consume(source);
}

struct error *session_start(struct session *session)
{
    /* A full disk shows now, before the command runs or an earlier recording is moved. */
    TRY(flush(session));
    TRY(start_run(session));
    uint64_t duration_ns = session->settings.record->duration_ns;
    uint64_t start_ns = session->resume_ns < UINT64_MAX ? session->resume_ns : monotonic_ns();
    session->deadline_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
    plan_clearing(session);
    return output_commit(&session->output);
}

/* New engines add the same events in the same order, so the ids that are written still hold. */
static struct error *reopen_sources(struct session *session)
{
    struct profile *profile = &session->profile;
    __typeof__(profile->events) earlier = profile->events;
    memset(&profile->events, 0, sizeof profile->events);
    (void)row_set_intern(&profile->events, (struct event){0});
    struct error *error = add_sources(session);
    if (!error &&
        (profile->events.count != earlier.count ||
         memcmp(profile->events.items, earlier.items, earlier.count * sizeof *earlier.items) != 0))
        error = error_new("the events of the first run can no longer be opened");
    row_set_free(&profile->events);
    profile->events = earlier;
    return error;
}

struct error *session_repeat(struct session *session)
{
    stop_meter(session);
    stop_sources(session);
    consume_sources(session);
    /* A flush has its changes first, so two runs must not share one. */
    struct error *error = flush(session);
    close_sources(session);
    heap_sums_deinit(&session->heap);
    session->end = SESSION_GOES_ON;
    error = error ?: reopen_sources(session) ?: start_run(session);
    if (error)
        close_sources(session);
    return error;
}

int session_fd(const struct session *session)
{
    return session->epoll;
}

int session_timeout_ms(const struct session *session)
{
    uint64_t due_ns = MIN(MIN(session->flush_ns, session->deadline_ns),
                          MIN(session->clear_ns, session->resume_ns));
    return milliseconds_until(MIN(due_ns, usage_meter_due_ns(&session->meter)));
}

static void end_source(struct session *session, struct source *source, uint64_t used_kb)
{
    const struct record_settings *settings = source->settings;
    source->engine->stop(source->engine);
    struct loss loss = {.time_ns = run_facts_now(&session->profile, settings->clock),
                        .count = source_discard(source),
                        .cause = LOSS_QUEUE,
                        .cpu = -1};
    if (loss.count)
        profile_add_loss(&session->profile, &(struct sink){.context = session, .loss = take_loss},
                         &loss);
    OWNED_MEMORY char *text = string_format(
        "source %td was ended: Sonde used %" PRIu64 " kB, and max_daemon_memory_kb is %" PRIu64,
        settings - session->settings.record + 1, used_kb, settings->source.max_memory_kb);
    profile_add_note(&session->profile, "guardrail", text);
    keep_note(session, "guardrail", text);
    session->owns_launch |= MOVE(source->engine->launch) != NULL;
    epoll_ctl(session->epoll, EPOLL_CTL_DEL, queue_fd(source->queue), NULL);
    source_close(source);
    malloc_trim(0);
}

static void enforce_memory_limits(struct session *session)
{
    uint64_t used_kb = 0;
    size_t kept = 0;
    vector_each (source, &session->sources) {
        uint64_t max_kb = source->settings->source.max_memory_kb;
        if (max_kb && !used_kb)
            used_kb = proc_own_memory_kb();
        if (max_kb && used_kb > max_kb)
            end_source(session, source, used_kb);
        else
            session->sources.items[kept++] = *source;
    }
    session->sources.count = kept;
}

struct error *session_step(struct session *session)
{
    if (monotonic_ns() >= session->flush_ns)
        enforce_memory_limits(session);
    bool have_targets_ended = false;
    vector_each (source, &session->sources) {
        source_consume(source);
        have_targets_ended |= source->engine->have_targets_ended;
    }
    uint64_t now = monotonic_ns();
    if (now >= session->resume_ns)
        session_pause(session, false);
    if (session->launch && launch_has_ended(session->launch))
        session->end = SESSION_COMMAND_ENDED;
    else if (have_targets_ended)
        session->end = SESSION_TARGETS_ENDED;
    else if (now >= session->deadline_ns)
        session->end = SESSION_TIME_IS_UP;
    else if (!session->sources.count && !session->launch)
        session->end = SESSION_SOURCES_ENDED;
    if (session->end == SESSION_GOES_ON)
        usage_meter_step(&session->meter);
    return now >= session->flush_ns ? flush(session) : NULL;
}

static struct error *write_kept(struct session *session, uint64_t end_ns, char **dated_path)
{
    SCOPED(buffer) struct buffer bytes = {0};
    TRY(flight_recorder_cut(&session->flight_recorder, end_ns, &bytes, &session->snapshot));
    return snapshot_write(&session->output, buffer_span(&bytes), dated_path);
}

/* Take in what the engines still hold. */
static void catch_up(struct session *session)
{
    uint64_t due_ns = monotonic_ns() + LONGEST_CATCHING_UP_NS;
    vector_each (source, &session->sources)
        source->engine->must_catch_up = source->engine->holds_records;
    vector_each (source, &session->sources)
        for (; source->engine->must_catch_up && monotonic_ns() < due_ns; poll(NULL, 0, 1))
            consume_sources(session);
    consume_sources(session);
}

static struct error *save_heap(struct session *session, uint64_t end_ns, char **path)
{
    return write_pending(session, false)
               ?: heap_sums_save(&session->heap, &session->profile,
                                 buffer_span(&session->resolved_names), end_ns, &session->output,
                                 path);
}

struct error *session_snapshot(struct session *session, char **path)
{
    uint64_t end_ns = run_facts_now(&session->profile, session->settings.record->clock);
    catch_up(session);
    if (session->settings.record->heap_interval)
        return save_heap(session, end_ns, path);
    TRY(write_pending(session, true));
    struct error *error = write_kept(session, end_ns, path);
    begin_segment(session);
    return error;
}

const struct snapshot_facts *session_snapshot_facts(const struct session *session)
{
    return &session->snapshot;
}

void session_forget(struct session *session)
{
    restart_profile(session, false);
}

struct error *session_rotate(struct session *session, const char *path)
{
    SCOPED(output) struct output other = {.fd = -1};
    TRY(output_init(&other, path));
    TRY(output_commit(&other));
    int clock = session->settings.record->clock;
    run_facts_set_end(&session->profile, clock);
    struct error *error = write_pending(session, true);
    if (error) {
        unlink(other.path ?: path);
        return error;
    }
    writer_destroy(session->writer);
    output_deinit(&session->output);
    session->output = other;
    other = (struct output){.fd = -1};
    create_writer(session);

    usage_meter_deinit(&session->meter);
    session->meter = (struct usage_meter){0};
    run_facts_forget_times(&session->profile);
    restart_profile(session, true);
    run_facts_set_start(&session->profile, clock);
    add_lasting_notes(session);
    map_deinit(&session->summary.cuts);
    strings_deinit(&session->summary.modules);
    session->summary.modules = (struct strings){0};
    session->flush_ns = 0;
    return NULL;
}

bool session_wants_clearing(const struct session *session)
{
    return monotonic_ns() >= session->clear_ns;
}

void sessions_clear(struct session *const *sessions, size_t count, struct code_registry *registry)
{
    for (size_t i = 0; i < count; i++) {
        vector_each (source, &sessions[i]->sources)
            pipeline_drop_binaries(source->pipeline);
        plan_clearing(sessions[i]);
    }
    code_registry_clear(registry);
    malloc_trim(0);
}

enum session_end session_end(const struct session *session)
{
    return session->end;
}

static void describe_ending(struct session *session, struct stop_request request)
{
    static const char *const names[] = {[SESSION_GOES_ON] = "stopped",
                                        [SESSION_COMMAND_ENDED] = "command",
                                        [SESSION_TIME_IS_UP] = "duration",
                                        [SESSION_TARGETS_ENDED] = "target",
                                        [SESSION_SOURCES_ENDED] = "guardrail"};
    enum session_end end = session->end;
    if (end == SESSION_COMMAND_ENDED && !request.signal)
        profile_set_number(&session->profile, "exit_status", launch_status(session->launch));
    /* Beside a target, a command is only a timer: the work that was sampled is not its own. */
    if (end == SESSION_COMMAND_ENDED && !targets_are_command(&session->settings.record->targets))
        end = SESSION_TIME_IS_UP;
    profile_set_property(&session->profile, "ended", request.signal ? "signal" : names[end]);
}

struct error *session_finish(struct session *session, struct stop_request request)
{
    stop_meter(session);
    stop_sources(session);
    run_facts_set_end(&session->profile, session->settings.record->clock);
    describe_ending(session, request);
    consume_sources(session);
    if (measures_usage(session))
        usage_facts_describe(&session->profile, &session->summary, session->settings.record,
                             &session->meter.total);
    uint64_t end_ns = profile_number(&session->profile, "end_ns", 0);
    pauses_describe(&session->pauses, &session->profile, end_ns);
    struct error *error = write_pending(session, true);
    /* For the summary: readers work it out anew. */
    heap_ledger_describe(&session->heap.ledger, &session->profile);
    if (!error && session->flight_recorder.keep_ns)
        error = write_kept(session, end_ns, NULL);
    bool has_backlog = session->output.backlog.count;
    if (!has_backlog)
        fd_cleanup(&session->output.fd);
    if (session->launch && (request.signal || session->end != SESSION_COMMAND_ENDED))
        launch_end(session->launch, request);
    if (has_backlog && !error)
        error = error_wrap(output_write(&session->output, (struct span){0}, UINT64_MAX), "%s",
                           session->settings.output);
    fd_cleanup(&session->output.fd);
    return error;
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    close_sources(session);
    sorter_deinit(&session->sorter);
    vector_each (note, &session->notes) {
        free(note->kind);
        free(note->text);
    }
    vector_free(&session->notes);
    writer_destroy(session->writer);
    late_names_deinit(&session->late_names);
    flight_recorder_deinit(&session->flight_recorder);
    heap_sums_deinit(&session->heap);
    pauses_deinit(&session->pauses);
    output_deinit(&session->output);
    buffer_deinit(&session->resolved_names);
    usage_meter_deinit(&session->meter);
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

struct hidden_code session_hidden_code(const struct session *session)
{
    struct hidden_code code = session->earlier_code;
    hidden_code_add(
        &code, &(struct hidden_code_source){.profile = &session->profile,
                                            .summary = &session->summary,
                                            .late_names = buffer_span(&session->resolved_names)});
    return code;
}

const char *session_lasting_note(const struct session *session, size_t index)
{
    return index < session->notes.count ? session->notes.items[index].text : NULL;
}

const struct output *session_output(const struct session *session)
{
    return &session->output;
}

uint64_t session_bytes_written(const struct session *session)
{
    return session->writer ? writer_bytes_written(session->writer) : 0;
}

int session_command_status(const struct session *session)
{
    return launch_status(session->launch);
}
