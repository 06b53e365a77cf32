#include "base/clock.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config_options.h"
#include "cli/readiness.h"
#include "cli/reading.h"
#include "cli/record_options.h"
#include "cli/status_line.h"
#include "cli/trust.h"
#include "record/session.h"

#include <inttypes.h>
#include <poll.h>

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)
#define MOST_TIMED_NOTES 3
#define LEAST_CAUSE_PERCENT 1

struct record_command {
    const char *output;
    struct readiness readiness;
    struct config_options config;
    uint64_t runs; /* 0 unless given */
    bool is_quiet;
};

struct progress {
    bool is_wanted, is_shown;
    uint64_t start_ns, due_ns;
};

static const struct option_spec specs[] = {
    {"output", 'o', "FILE", option_text, offsetof(struct record_command, output),
     "where to write (" DEFAULT_RECORDING "); %p, %h and %q{VARIABLE} are expanded"},
    {"repeat", 0, "N", option_positive, offsetof(struct record_command, runs),
     "run the command N times, into one recording"},
    {"quiet", 'q', NULL, option_flag, offsetof(struct record_command, is_quiet),
     "no progress and no summary"},
    {0},
};

static struct error *check_command(void *settings, const struct operands *operands)
{
    const struct record_command *command = settings;
    return command->runs && !operands->count ? error_usage("--repeat needs a command to run")
                                             : NULL;
}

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

static void say_new_notes(struct session *session, size_t *said)
{
    const struct profile *profile = session_profile(session);
    size_t timed = 0;
    for (*said = MIN(*said, profile->notes.count); *said < profile->notes.count; ++*said) {
        const struct note *note = &profile->notes.items[*said];
        if (!note->time_ns || ++timed <= MOST_TIMED_NOTES)
            cli_say("%s", profile_text(profile, note->text));
    }
    if (timed > MOST_TIMED_NOTES)
        cli_say("and %zu more such note%s, which 'sonde info' shows", timed - MOST_TIMED_NOTES,
                text_plural(timed - MOST_TIMED_NOTES));
}

static void print_summary(struct session *session, const char *output)
{
    const struct summary *summary = session_summary(session);
    OWNED_MEMORY char *headline = trust_headline(summary);
    OWNED_MEMORY char *size = size_text(session_bytes_written(session));
    cli_say("%" PRIu64 " sample%s in %s (%s), %" PRIu64 " lost; %s", summary->samples,
            text_plural(summary->samples), strcmp(output, "-") == 0 ? "standard output" : output,
            size, profile_lost_samples(session_profile(session)), headline);
    trust_print_causes(session_profile(session), summary, LEAST_CAUSE_PERCENT, stderr);
}

static bool has_command_succeeded(const struct session *session)
{
    return session_end(session) == SESSION_COMMAND_ENDED && !session_command_status(session);
}

static struct error *run_session(struct session *session, struct code_registry *registry,
                                 int signals, const struct record_command *command, int *status)
{
    size_t notes_said = 1;
    say_new_notes(session, &notes_said);
    TRY(session_start(session));
    const struct output *output = session_output(session);
    if (output->notice)
        cli_say("%s", output->notice);
    readiness_announce(&command->readiness);
    struct progress progress = {!command->is_quiet && isatty(STDERR_FILENO),
                                .start_ns = monotonic_ns()};
    progress.due_ns = progress.start_ns + PROGRESS_PERIOD_NS;
    struct stop_request request = {0};
    uint64_t run = 1;
    OWNED(error) struct error *failure = NULL;
    while (!failure && !request.signal && session_end(session) == SESSION_GOES_ON) {
        int timeout_ms = session_timeout_ms(session);
        if (progress.is_wanted)
            timeout_ms = MIN(timeout_ms, milliseconds_until(progress.due_ns));
        poll((struct pollfd[]){{session_fd(session), POLLIN}, {signals, POLLIN}}, 2, timeout_ms);
        failure = session_step(session);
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
    say_new_notes(session, &notes_said);
    if (run < command->runs)
        cli_say("stopped in run %" PRIu64 " of %" PRIu64, run, command->runs);
    if (!command->is_quiet)
        print_summary(session, output->path ?: command->output);
    if (session_end(session) == SESSION_COMMAND_ENDED && !request.signal)
        *status = session_command_status(session);
    return NULL;
}

static struct error *run_record(int argc, char **argv, int *status)
{
    static const struct usage usage = {"record [OPTIONS] [[--] COMMAND...]", .takes_command = true};
    struct record_command command = {DEFAULT_RECORDING};
    SCOPED(record_settings) struct record_settings settings = record_settings_default();
    config_mark_defaults(&settings);
    struct operands operands;
    TRY(options_parse(argc, argv, &usage,
                      (struct option_group[]){{specs, &command, check_command},
                                              {readiness_options, &command.readiness},
                                              {record_options, &settings},
                                              {config_options, &command.config},
                                              {0}},
                      &operands));
    TRY(check_command(&command, &operands));
    TRY(config_check_options(&command.config, &settings));
    OWNED_MEMORY char *output = NULL;
    TRY(output_expand_name(command.output, &output));
    command.output = output;
    if (strcmp(command.output, "-") == 0)
        settings.command_output_fd = STDERR_FILENO;
    settings.command = operands.count ? operands.items : NULL;
    file_guard_add_command(settings.command);
    SCOPED(config_plan) struct config_plan plan = {0};
    TRY(command.config.path ? config_load(&command.config, &settings, &plan)
                            : record_settings_settle(&settings, &operands));
    if (command.config.only_checks)
        return NULL;

    /* A config can set a limit on memory. */
    if (!command.config.path)
        memory_prefer_speed();
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    SCOPED(code_registry) struct code_registry registry = {0};
    code_registry_init(&registry, NULL);
    OWNED(session) struct session *session = NULL;
    TRY(session_create(
        &(struct session_settings){plan.sources.count ? plan.sources.items : &settings, &registry,
                                   command.output, .source_count = plan.sources.count},
        &session));
    return run_session(session, &registry, signals, &command, status);
}

COMMAND("record", "sample a command or what runs already, with complete stacks", run_record);
