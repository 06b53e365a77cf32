#include "base/clock.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/config_options.h"
#include "cli/control_channel.h"
#include "cli/readiness.h"
#include "cli/reading.h"
#include "cli/record_options.h"
#include "cli/remote.h"
#include "cli/target_options.h"
#include "cli/view/status_line.h"
#include "cli/view/trust.h"
#include "engine/engine_choice.h"
#include "engine/heap_library.h"
#include "profile/heap_events.h"
#include "session/session.h"

#include <inttypes.h>
#include <poll.h>

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)
#define MAX_TIMED_NOTES 3
#define MIN_CAUSE_PERCENT 1

struct record_command {
    struct record_settings record;
    const char *output;
    struct readiness readiness;
    struct config_options config;
    struct control_channel control;
    uint64_t runs; /* 0 unless given */
    bool is_quiet, streams_snapshots;
    int snapshot_signals; /* -1 unless SIGUSR2 asks for something */
};

struct progress {
    bool is_wanted, is_shown;
    uint64_t start_ns, due_ns;
};

static struct error *parse_delay(const char *text, void *target)
{
    *(uint64_t *)target = strcmp(text, "-1") == 0 ? UINT64_MAX : 0;
    return strcmp(text, "-1") == 0 || strcmp(text, "0") == 0 ? NULL : option_seconds(text, target);
}

/* As perf's -D, which takes milliseconds. */
static struct error *parse_delay_ms(const char *text, void *target)
{
    uint64_t ms;
    OWNED_MEMORY char *time =
        string_format("%s%s", text, text_to_uint(text, &ms) && ms ? "ms" : "");
    return parse_delay(time, target);
}

static struct error *parse_heap(const char *text, void *target)
{
    uint64_t *interval = target;
    *interval = DEFAULT_HEAP_INTERVAL;
    TRY(text ? option_bytes(text, interval) : NULL);
    return *interval > LARGEST_HEAP_INTERVAL ? error_usage("'%s' is more than 1G", text) : NULL;
}

#define AT(field) offsetof(struct record_command, field)

static const struct option_spec specs[] = {
    {"output", 'o', "FILE", option_text, AT(output),
     "where to write (" DEFAULT_RECORDING "); %p, %h and %q{VARIABLE} are expanded",
     .role = OPTION_HOST_ONLY},
    {"heap", 0, "BYTES", parse_heap, AT(record.heap_interval),
     "sample allocations so far apart (512k; 1 for all); with -e or -F the CPU too",
     .is_value_optional = true, .section = SECTION_EVENTS},
    {"heap-library", 0, "FILE", option_text, AT(record.heap_library), HEAP_LIBRARY_HELP,
     .section = SECTION_EVENTS},
    {"repeat", 0, "N", option_positive, AT(runs), "run the command N times, into one recording",
     .section = SECTION_WHEN},
    {"span", 0, "FUNCTION", option_text_each, AT(record.spans),
     "time each call of it, or of FILE:FUNCTION; this takes root", .section = SECTION_EVENTS},
    {"delay", 0, "TIME", parse_delay, AT(record.delay_ns),
     "begin to sample after this long; -1 waits for --control", .section = SECTION_WHEN},
    {"", 'D', "MS", parse_delay_ms, AT(record.delay_ns)},
    {"control", 0, "CHANNEL", option_control_channel, AT(control),
     "take enable, disable, snapshot and stop from fifo:PATH[,ACK] or fd:N[,ACK]",
     .role = OPTION_HOST_ONLY},
    {"keep-last", 0, "TIME", option_seconds, AT(record.keep_last_ns),
     "keep only so much, in memory; SIGUSR2 writes it"},
    {"stream-snapshots", 0, NULL, option_flag, AT(streams_snapshots)}, /* for --remote */
    {"quiet", 'q', NULL, option_flag, AT(is_quiet), "no progress and no summary",
     .section = SECTION_OPTIONS},
    {0},
};

static void record_command_init(void *settings)
{
    struct record_command *command = settings;
    command->output = DEFAULT_RECORDING;
    command->snapshot_signals = -1;
    command->record = record_settings_default();
    config_unset_defaults(&command->record);
}

static void record_command_deinit(void *settings)
{
    struct record_command *command = settings;
    record_settings_deinit(&command->record);
    fd_cleanup(&command->snapshot_signals);
    control_channel_deinit(&command->control);
}

static struct error *check_record(struct call *call)
{
    struct record_command *command = call->settings;
    struct record_settings *record = &command->record;
    if (command->runs && !call->operands.count)
        return error_usage("--repeat needs a command to run");
    if (record->delay_ns == UINT64_MAX && !command->control.is_open)
        return error_usage("--delay -1 needs --control, or sampling would never begin");
    if (record->keep_last_ns && command->runs)
        return error_usage("--keep-last and --repeat exclude each other");
    if (record->keep_last_ns && record->heap_interval)
        return error_usage("--keep-last and --heap exclude each other: old blocks can be live");
    if (record->heap_library && !record->heap_interval && !command->config.path)
        return error_usage("--heap-library needs --heap");
    record->may_pause = record->delay_ns || command->control.is_open;
    TRY(config_check_options(&command->config, record));
    if (!command->config.path)
        return record_settings_check(record, &call->operands);
    record->command = call->operands.count ? call->operands.items : NULL;
    return targets_check(&record->targets);
}

static void find_host_side(void *settings, struct host_side *out)
{
    struct record_command *command = settings;
    *out = (struct host_side){.output = command->output,
                              .config_path = command->config.path,
                              .readiness = command->readiness,
                              .targets = &command->record.targets,
                              .is_quiet = command->is_quiet,
                              .samples_heap = command->record.heap_interval,
                              .control = &command->control,
                              .keeps_last = command->record.keep_last_ns,
                              .needs_no_target = command->config.only_checks};
}

static const struct remote_support remote = {
    .has_targets = true, .makes_recording = true, .find_host_side = find_host_side};

static char *size_text(uint64_t bytes)
{
    return bytes < 1000000 ? string_format("%.1f kB", bytes / 1e3)
                           : string_format("%.1f MB", bytes / 1e6);
}

static void show_progress(struct progress *progress, struct session *session)
{
    uint64_t now = monotonic_ns();
    if (!progress->is_wanted || now < progress->due_ns)
        return;
    progress->due_ns = now + PROGRESS_PERIOD_NS;
    OWNED_MEMORY char *headline = trust_headline(session_summary(session));
    OWNED_MEMORY char *line = string_format(
        "sonde: %.1f s, %" PRIu64 " sample%s, %" PRIu64 " lost; %s",
        (double)(now - progress->start_ns) / NS_PER_SECOND, session_summary(session)->samples,
        text_plural(session_summary(session)->samples),
        profile_lost_samples(session_profile(session)), headline);
    progress->is_shown |= status_line_show(line);
}

static void say_new_notes(struct session *session, const struct record_command *command,
                          size_t *said)
{
    const struct profile *profile = session_profile(session);
    size_t timed = 0;
    for (*said = MIN(*said, profile->notes.count); *said < profile->notes.count; ++*said) {
        const struct note *note = &profile->notes.items[*said];
        /* The summary has those of the heap. */
        if (!command->is_quiet && strcmp(profile_text(profile, note->kind), HEAP_NOTE) == 0)
            continue;
        if (!note->time_ns || ++timed <= MAX_TIMED_NOTES)
            cli_say("%s", profile_text(profile, note->text));
    }
    if (timed > MAX_TIMED_NOTES)
        cli_say("and %zu more such note%s, which 'sonde info' shows", timed - MAX_TIMED_NOTES,
                text_plural(timed - MAX_TIMED_NOTES));
}

static void print_kept(const struct session *session, const char *path)
{
    const struct snapshot_facts *facts = session_snapshot_facts(session);
    OWNED_MEMORY char *size = size_text(facts->bytes);
    cli_say("%" PRIu64 " sample%s of the last %.1f s in %s (%s), %" PRIu64 " lost", facts->samples,
            text_plural(facts->samples), (double)facts->duration_ns / NS_PER_SECOND, path, size,
            facts->lost);
}

static void print_summary(struct session *session, const char *output)
{
    const struct summary *summary = session_summary(session);
    OWNED_MEMORY char *headline = trust_headline(summary);
    OWNED_MEMORY char *size = size_text(session_bytes_written(session));
    cli_say("%" PRIu64 " sample%s in %s (%s), %" PRIu64 " lost; %s", summary->samples,
            text_plural(summary->samples), strcmp(output, "-") == 0 ? "standard output" : output,
            size, profile_lost_samples(session_profile(session)), headline);
    struct hidden_code code = session_hidden_code(session);
    trust_print_causes(session_profile(session), summary, &code, MIN_CAUSE_PERCENT, stderr);
}

static bool has_command_succeeded(const struct session *session)
{
    return session_end(session) == SESSION_COMMAND_ENDED && !session_command_status(session);
}

static bool takes_snapshots(const struct record_command *command)
{
    return command->record.keep_last_ns || command->record.heap_interval;
}

/* What SIGUSR2 asks for. */
static struct error *take_snapshot(struct session *session, const struct record_command *command)
{
    /* The next one may find room, so the recording goes on. */
    OWNED_MEMORY char *path = NULL;
    OWNED(error) struct error *error = session_snapshot(session, &path);
    if (error)
        cli_say("%s", error->message);
    else if (!command->is_quiet && command->record.heap_interval)
        cli_say("the heap as it is now is in %s", path);
    else if (!command->is_quiet)
        print_kept(session, path ?: command->output);
    return NULL;
}

static struct error *obey_control(struct session *session, struct record_command *command,
                                  bool *stops)
{
    control_channel_read(&command->control);
    for (enum control_command next; (next = control_channel_next(&command->control));) {
        if (next == CONTROL_ENABLE || next == CONTROL_DISABLE)
            session_pause(session, next == CONTROL_DISABLE);
        else if (next == CONTROL_SNAPSHOT && takes_snapshots(command))
            TRY(take_snapshot(session, command));
        else if (next == CONTROL_SNAPSHOT)
            cli_say("--control: a snapshot needs --keep-last or --heap");
        *stops |= next == CONTROL_STOP;
        control_channel_acknowledge(&command->control);
    }
    return NULL;
}

static struct error *run_session(struct session *session, struct code_registry *registry,
                                 int signals, struct record_command *command, int *status)
{
    size_t notes_said = 1;
    say_new_notes(session, command, &notes_said);
    TRY(session_start(session));
    const struct output *output = session_output(session);
    if (output->notice)
        cli_say("%s", output->notice);
    readiness_announce(&command->readiness);
    struct progress progress = {.is_wanted = !command->is_quiet && isatty(STDERR_FILENO),
                                .start_ns = monotonic_ns()};
    progress.due_ns = progress.start_ns + PROGRESS_PERIOD_NS;
    struct stop_request request = {0};
    uint64_t run = 1;
    bool was_told_to_stop = false;
    OWNED(error) struct error *failure = NULL;
    while (!failure && !request.signal && !was_told_to_stop &&
           session_end(session) == SESSION_GOES_ON) {
        int timeout_ms = session_timeout_ms(session);
        if (progress.is_wanted)
            timeout_ms = MIN(timeout_ms, milliseconds_until(progress.due_ns));
        struct pollfd polled[] = {{session_fd(session), POLLIN},
                                  {signals, POLLIN},
                                  {command->snapshot_signals, POLLIN},
                                  {control_channel_fd(&command->control), POLLIN}};
        poll(polled, ARRAY_COUNT(polled), timeout_ms);
        failure = session_step(session);
        if (!failure && polled[2].revents && signals_take(command->snapshot_signals).signal)
            failure = take_snapshot(session, command);
        if (!failure && polled[3].revents)
            failure = obey_control(session, command, &was_told_to_stop);
        if (session_wants_clearing(session))
            sessions_clear(&session, 1, registry);
        /* After the step: Ctrl-C ends the command too, which is then not its own doing. */
        request = signals_take(signals);
        if (!failure && !request.signal && run < command->runs && has_command_succeeded(session))
            failure = error_wrap(session_repeat(session), "run %" PRIu64, ++run);
        show_progress(&progress, session);
    }
    if (progress.is_shown)
        status_line_clear();
    TRY(session_finish(session, request));
    if (failure)
        return MOVE(failure);
    say_new_notes(session, command, &notes_said);
    if (run < command->runs)
        cli_say("stopped in run %" PRIu64 " of %" PRIu64, run, command->runs);
    if (!command->is_quiet && command->record.keep_last_ns)
        print_kept(session, output->path ?: command->output);
    else if (!command->is_quiet)
        print_summary(session, output->path ?: command->output);
    if (session_end(session) == SESSION_COMMAND_ENDED && !request.signal)
        *status = session_command_status(session);
    return NULL;
}

static struct error *run_record(struct call *call)
{
    struct record_command *command = call->settings;
    struct record_settings *settings = &command->record;
    OWNED_MEMORY char *output = NULL;
    TRY(output_expand_name(command->output, &output));
    command->output = output;
    if (strcmp(command->output, "-") == 0)
        settings->command_output_fd = STDERR_FILENO;
    file_guard_add_command(settings->command);
    TRY(targets_find_named(&settings->targets));
    SCOPED(config_plan) struct config_plan plan = {0};
    if (command->config.path)
        TRY(config_load(&command->config, settings, &plan));
    if (command->config.only_checks)
        return NULL;

    struct record_settings with_heap[2];
    const struct record_settings *sources = plan.sources.count ? plan.sources.items : settings;
    size_t source_count = plan.sources.count;
    if (plan.sources.count) {
        settings->heap_interval = sources->heap_interval;
    } else if (settings->heap_interval) {
        source_count = engine_split_heap(settings, with_heap);
        sources = with_heap;
    }

    /* A config can set a limit on memory. */
    if (!command->config.path)
        memory_prefer_speed();
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    if (takes_snapshots(command))
        TRY(signals_watch_for_snapshots(&command->snapshot_signals));
    SCOPED(code_registry) struct code_registry registry = {0};
    code_registry_init(&registry, NULL);
    OWNED(session) struct session *session = NULL;
    TRY(session_create(&(struct session_settings){.record = sources,
                                                  .registry = &registry,
                                                  .output = command->output,
                                                  .source_count = source_count,
                                                  .streams_snapshots = command->streams_snapshots},
                       &session));
    return run_session(session, &registry, signals, command, &call->status);
}

COMMAND({
    .name = "record",
    .summary = "sample a command or what runs already, with complete stacks",
    .synopsis = "record [OPTIONS] [[--] COMMAND...]",
    .examples = {{"record -- ./app --its-flag", "a command, from start to end"},
                 {"record -p 1234 --duration 10s", "a running process"},
                 {"record --off-cpu -- ./app", "also where it waits"}},
    .groups = {{specs},
               {readiness_options, AT(readiness)},
               {record_options, AT(record)},
               {config_options, AT(config)}},
    .takes_command = true,
    .remote = &remote,
    .settings_size = sizeof(struct record_command),
    .init = record_command_init,
    .deinit = record_command_deinit,
    .check = check_record,
    .run = run_record,
});
