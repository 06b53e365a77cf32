#include "session/session.h"

#include "base/clock.h"
#include "os/proc.h"
#include "pipeline/pipeline.h"
#include "session/journal.h"
#include "session/pauses.h"
#include "session/run_facts.h"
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

struct session {
    struct session_settings settings;
    struct journal journal;
    struct usage_meter meter;
    struct pauses pauses;

    VECTOR(struct source) sources; /* those that have not ended */
    atomic_size_t queued_bytes;
    struct launch *launch;
    bool owns_launch; /* once the source that launched it has ended */

    int epoll;
    uint64_t flush_ns, deadline_ns, clear_ns, resume_ns;
    enum session_end end;
};

static void take_sample(void *context, const struct sample *sample)
{
    struct session *session = context;
    struct sink journal = journal_sink(&session->journal);
    /* What was allocated before a pause can be freed in it. */
    if (UNLIKELY(event_is_bookkeeping(&session->journal.profile.events.items[sample->event])))
        journal.sample(journal.context, sample);
    else
        pauses_pass(&session->pauses, &session->journal.profile, sample, &journal);
}

static void take_change(void *context, const struct change *change)
{
    struct sink journal = journal_sink(&((struct session *)context)->journal);
    journal.change(journal.context, change);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct sink journal = journal_sink(&((struct session *)context)->journal);
    journal.loss(journal.context, loss);
}

static struct error *watch(struct session *session, int fd)
{
    if (epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_errno("cannot wait for samples");
    return NULL;
}

static struct error *add_source(struct session *session, const struct record_settings *settings)
{
    struct source *source = vector_at(&session->sources, session->sources.count);
    TRY(source_open(source, settings,
                    &(struct source_context){.profile = &session->journal.profile,
                                             .registry = session->settings.registry,
                                             .sink = {.context = session,
                                                      .sample = take_sample,
                                                      .change = take_change,
                                                      .loss = take_loss},
                                             .queued_bytes = &session->queued_bytes,
                                             .launch = session->launch,
                                             .late_names = session->journal.writer
                                                               ? &session->journal.late_names
                                                               : NULL}));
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

static void describe_again(void *context, bool is_new_file)
{
    struct session *session = context;
    vector_each (source, &session->sources)
        pipeline_describe_again(source->pipeline, is_new_file);
}

struct error *session_create(const struct session_settings *settings, struct session **out)
{
    OWNED(session) struct session *session = NEW(struct session);
    session->settings = *settings;
    session->epoll = epoll_create1(EPOLL_CLOEXEC);
    TRY(journal_init(&session->journal,
                     &(struct journal_settings){.output = settings->output,
                                                .watcher = settings->watcher,
                                                .jit = &settings->registry->jit,
                                                .keep_last_ns = settings->record->keep_last_ns,
                                                .streams_snapshots = settings->streams_snapshots,
                                                .has_several_sources = settings->source_count > 1,
                                                .restarted = describe_again,
                                                .context = session}));
    struct profile *profile = &session->journal.profile;
    run_facts_describe(profile, settings->record, MAX(settings->source_count, 1));
    TRY(add_sources(session));
    run_facts_note_engines(profile, settings->record->clock);
    vector_each (note, &profile->notes)
        if (note->text)
            journal_keep_note(&session->journal, profile_text(profile, note->kind),
                              profile_text(profile, note->text));
    *out = MOVE(session);
    return NULL;
}

static struct error *flush(struct session *session)
{
    session->flush_ns = monotonic_ns() + FLUSH_PERIOD_NS;
    code_registry_trim(session->settings.registry);
    return journal_flush(&session->journal);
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
    return session->journal.writer && session->settings.source_count <= 1 &&
           session->sources.count && !session->settings.record->may_pause &&
           !session->journal.flight_recorder.keep_ns && !session->settings.record->heap_interval &&
           !source->is_always_on && !source->poll_period_ms && !cpus_count(&source->cpus);
}

static void stop_meter(struct session *session)
{
    usage_meter_stop(&session->meter, session->launch && launch_has_ended(session->launch));
}

void session_pause(struct session *session, bool is_paused)
{
    uint64_t now_ns = run_facts_now(&session->journal.profile, session->settings.record->clock);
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
                    &(struct change){.time_ns = run_facts_now(&session->journal.profile,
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
    session->journal.deadline_ns = session->deadline_ns;
    plan_clearing(session);
    return output_commit(&session->journal.output);
}

/* New engines add the same events in the same order, so the ids that are written still hold. */
static struct error *reopen_sources(struct session *session)
{
    struct profile *profile = &session->journal.profile;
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
    heap_sums_deinit(&session->journal.heap);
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
    struct loss loss = {.time_ns = run_facts_now(&session->journal.profile, settings->clock),
                        .count = source_discard(source),
                        .cause = LOSS_QUEUE,
                        .cpu = -1};
    if (loss.count)
        profile_add_loss(&session->journal.profile,
                         &(struct sink){.context = session, .loss = take_loss}, &loss);
    OWNED_MEMORY char *text = string_format(
        "source %td was ended: Sonde used %" PRIu64 " kB, and max_daemon_memory_kb is %" PRIu64,
        settings - session->settings.record + 1, used_kb, settings->source.max_memory_kb);
    profile_add_note(&session->journal.profile, "guardrail", text);
    journal_keep_note(&session->journal, "guardrail", text);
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

struct error *session_snapshot(struct session *session, char **path)
{
    uint64_t end_ns = run_facts_now(&session->journal.profile, session->settings.record->clock);
    catch_up(session);
    return session->settings.record->heap_interval
               ? journal_save_heap(&session->journal, end_ns, path)
               : journal_save_kept(&session->journal, end_ns, path);
}

const struct snapshot_facts *session_snapshot_facts(const struct session *session)
{
    return &session->journal.snapshot;
}

void session_forget(struct session *session)
{
    journal_forget(&session->journal);
}

struct error *session_rotate(struct session *session, const char *path)
{
    TRY(journal_rotate(&session->journal, path, session->settings.record->clock));
    usage_meter_deinit(&session->meter);
    session->meter = (struct usage_meter){0};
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
        profile_set_number(&session->journal.profile, "exit_status",
                           launch_status(session->launch));
    /* Beside a target, a command is only a timer: the work that was sampled is not its own. */
    if (end == SESSION_COMMAND_ENDED && !targets_are_command(&session->settings.record->targets))
        end = SESSION_TIME_IS_UP;
    profile_set_property(&session->journal.profile, "ended",
                         request.signal ? "signal" : names[end]);
}

struct error *session_finish(struct session *session, struct stop_request request)
{
    stop_meter(session);
    stop_sources(session);
    run_facts_set_end(&session->journal.profile, session->settings.record->clock);
    describe_ending(session, request);
    consume_sources(session);
    if (measures_usage(session))
        usage_facts_describe(&session->journal.profile, &session->journal.summary,
                             session->settings.record, &session->meter.total);
    uint64_t end_ns = profile_number(&session->journal.profile, "end_ns", 0);
    pauses_describe(&session->pauses, &session->journal.profile, end_ns);
    struct error *error = journal_finish(&session->journal, end_ns);
    if (session->launch && (request.signal || session->end != SESSION_COMMAND_ENDED))
        launch_end(session->launch, request);
    error = error ?: journal_write_backlog(&session->journal);
    fd_cleanup(&session->journal.output.fd);
    return error;
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    close_sources(session);
    journal_deinit(&session->journal);
    pauses_deinit(&session->pauses);
    usage_meter_deinit(&session->meter);
    fd_cleanup(&session->epoll);
    free(session);
}

struct profile *session_profile(struct session *session)
{
    return &session->journal.profile;
}

const struct summary *session_summary(const struct session *session)
{
    return &session->journal.summary;
}

struct hidden_code session_hidden_code(const struct session *session)
{
    return journal_hidden_code(&session->journal);
}

const char *session_lasting_note(const struct session *session, size_t index)
{
    return index < session->journal.notes.count ? session->journal.notes.items[index].text : NULL;
}

const struct output *session_output(const struct session *session)
{
    return &session->journal.output;
}

uint64_t session_bytes_written(const struct session *session)
{
    return session->journal.writer ? writer_bytes_written(session->journal.writer) : 0;
}

int session_command_status(const struct session *session)
{
    return launch_status(session->launch);
}
