#include "cli/remote.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/config_options.h"
#include "cli/readiness.h"
#include "cli/reading.h"
#include "cli/record_options.h"
#include "cli/remote_options.h"
#include "cli/status_line.h"
#include "cli/target_options.h"
#include "kernel/signals.h"
#include "record/output.h"
#include "remote/relay.h"

#include <fcntl.h>

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)

static const struct remote_kind {
    const char *command;
    bool has_targets, makes_recording;
} kinds[] = {{"record", true, true}, {"stat", true}, {"list"}, {"doctor"}};

struct remote_call {
    struct remote_settings settings; /* first, as the options' offsets count from it */
    const struct remote_kind *kind;
    bool is_taken;

    struct job job;
    VECTOR(char *) owned_texts;
    const char *output_path, *config_path;
    struct readiness readiness;
    bool is_quiet, appends, has_operands;

    struct output output;      /* of a recording */
    struct result_file counts; /* of stat */
    const char *result_name;
    uint64_t received, started_ns, progress_due_ns;
    bool is_progress_shown;
};

static void remote_call_deinit(struct remote_call *call)
{
    remote_settings_deinit(&call->settings);
    job_deinit(&call->job);
    vector_each (text, &call->owned_texts)
        free(*text);
    vector_free(&call->owned_texts);
    output_deinit(&call->output);
    result_file_deinit(&call->counts);
}

static const char *keep(struct remote_call *call, char *text)
{
    vector_push(&call->owned_texts, text);
    return text;
}

static void *settings_of(const struct parsed_call *parsed, const struct option_spec *specs)
{
    for (const struct option_group *group = parsed->groups; group->specs; group++)
        if (group->specs == specs)
            return group->settings;
    return NULL;
}

static struct error *read_config(struct remote_call *call)
{
    const char *name = config_name(call->config_path);
    SCOPED(buffer) struct buffer text = {0};
    TRY(config_read(call->config_path, &text));
    SCOPED(config_plan) struct config_plan plan = {0};
    TRY(trace_config_parse(&plan.config, name, buffer_span(&text)));
    if (strlen(buffer_text(&text)) != text.count)
        return error_usage("%s is not a configuration in text form", name);
    call->job.config = keep(call, string_copy(buffer_text(&text)));
    call->job.config_name = keep(call, text_clean(name, TEXT_FOR_TERMINAL));
    return NULL;
}

/* What the command would check next, as far as that does not depend on the machine. */
static struct error *check_call(struct remote_call *call, const struct parsed_call *parsed)
{
    struct record_settings *record = settings_of(parsed, record_options);
    if (call->settings.app) {
        struct targets *targets = record ? &record->targets : settings_of(parsed, target_options);
        if (targets_are_tasks(targets) || targets->all || targets->cgroup)
            return error_usage("--app excludes -p, -t, -a and --cgroup");
        vector_push(&targets->pids, 1); /* The agent supplies the real ones. */
    }
    for (const struct option_group *group = parsed->groups; group->specs; group++)
        if (group->check)
            TRY(group->check(group->settings, &parsed->operands));
    if (!record)
        return NULL;
    TRY(config_check_options(settings_of(parsed, config_options), record));
    if (!call->config_path)
        return record_settings_settle(record, &parsed->operands);
    TRY(targets_settle(&record->targets));
    return read_config(call);
}

static bool is_named(const struct option_use *use, const char *name)
{
    return strcmp(use->spec->name, name) == 0;
}

/* The target has other events than this machine. */
static bool depends_on_machine(const struct option_use *use, const struct parsed_call *parsed)
{
    return is_named(use, "event") || (parsed->held && text_ends_with(use->spec->name, "filter"));
}

static void sort_option(struct remote_call *call, const struct option_use *use)
{
    call->is_quiet |= is_named(use, "quiet");
    call->appends |= is_named(use, "append");
    if (use->group->specs == readiness_options) {
        call->readiness = *(const struct readiness *)use->group->settings;
    } else if (is_named(use, "output")) {
        call->output_path = use->value;
    } else if (is_named(use, "config")) {
        call->config_path = use->value;
    } else if (use->group->settings != call) {
        vector_push(&call->job.words,
                    keep(call, use->letter ? string_format("-%c", use->letter)
                                           : string_format("--%s", use->spec->name)));
        if (use->value)
            vector_push(&call->job.words, use->value);
    }
}

static struct error *take_call(void *context, struct parsed_call *parsed)
{
    struct remote_call *call = context;
    TRY(remote_settings_settle(&call->settings));
    const struct config_options *config = settings_of(parsed, config_options);
    /* --check opens nothing, so its answer is the same on every machine. */
    if (!call->settings.address.url || (config && config->only_checks))
        return MOVE(parsed->held);
    vector_each (use, &parsed->uses)
        sort_option(call, use);
    TRY(check_call(call, parsed));
    vector_push(&call->job.words, "--");
    for (int i = 0; i < parsed->operands.count; i++)
        vector_push(&call->job.words, parsed->operands.items[i]);
    call->has_operands = parsed->operands.count;
    call->is_taken = true;
    return error_new("the command runs on the target");
}

static bool writes_to_standard_output(const struct remote_call *call)
{
    return call->output_path && strcmp(call->output_path, "-") == 0;
}

static void set_result_name(struct remote_call *call, const char *path)
{
    call->result_name = writes_to_standard_output(call)
                            ? "standard output"
                            : keep(call, text_clean(path, TEXT_FOR_TERMINAL));
}

static struct error *open_output(struct remote_call *call)
{
    if (call->kind->makes_recording) {
        char *expanded;
        TRY(output_expand_name(call->output_path ?: DEFAULT_RECORDING, &expanded));
        call->output_path = keep(call, expanded);
    }
    const char *path = call->output_path;
    if (!path)
        return NULL;
    /* The name is settled only once sampling has begun, so the target gets a stand-in for it. */
    call->job.result_name = keep(call, string_format("[output of sonde %d]", getpid()));
    set_result_name(call, path);
    if (call->kind->makes_recording)
        return output_init(&call->output, path);
    if (writes_to_standard_output(call))
        return NULL;
    return result_file_init(&call->counts, path, call->appends ? RESULT_APPEND : RESULT_REPLACE);
}

static struct error *write_result(void *context, struct span bytes)
{
    struct remote_call *call = context;
    int fd = call->kind->makes_recording       ? call->output.fd
             : writes_to_standard_output(call) ? STDOUT_FILENO
                                               : call->counts.fd;
    if (!fd_write_all(fd, bytes))
        return error_errno("cannot write %s", call->result_name);
    call->received += bytes.size;
    /* Only now, so that a failed start leaves an earlier file of counts alone. */
    return result_file_commit(&call->counts);
}

static struct error *announce_start(void *context)
{
    struct remote_call *call = context;
    TRY(output_commit(&call->output));
    OWNED_MEMORY char *notice = MOVE(call->output.notice);
    if (notice) {
        cli_say("%s", notice);
        set_result_name(call, call->output.path);
    }
    readiness_announce(&call->readiness);
    call->readiness = (struct readiness){0};
    call->started_ns = monotonic_ns();
    return NULL;
}

static void show_progress(void *context)
{
    struct remote_call *call = context;
    uint64_t now = monotonic_ns();
    if (!call->started_ns ||
        now < MAX(call->progress_due_ns, call->started_ns + PROGRESS_PERIOD_NS))
        return;
    call->progress_due_ns = now + PROGRESS_PERIOD_NS;
    OWNED_MEMORY char *line = string_format("sonde: %.1f s, %.1f kB from %s",
                                            (double)(now - call->started_ns) / NS_PER_SECOND,
                                            call->received / 1e3, call->settings.address.url);
    call->is_progress_shown |= status_line_show(line);
}

static void clear_progress(void *context)
{
    struct remote_call *call = context;
    if (call->is_progress_shown)
        status_line_clear();
    call->is_progress_shown = false;
}

static struct error *run_on_target(struct remote_call *call, int *status)
{
    bool has_input = call->has_operands && fcntl(STDIN_FILENO, F_GETFD) >= 0;
    bool makes_recording = call->kind->makes_recording;
    call->job.command = call->kind->command;
    call->job.app = call->settings.app;
    call->job.wants_readiness = makes_recording || call->readiness.fd || call->readiness.path;
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    TRY(open_output(call));

    struct connection_hooks hooks = remote_hooks(signals, call->is_quiet);
    SCOPED(connection) struct connection connection = {0};
    TRY(connection_open(&connection, &call->settings, &hooks));
    bool wants_progress = makes_recording && !call->is_quiet && isatty(STDERR_FILENO);
    struct relay_settings relay = {&call->job,
                                   &hooks,
                                   .input_fd = has_input ? STDIN_FILENO : -1,
                                   .output_fd = makes_recording && writes_to_standard_output(call)
                                                    ? STDERR_FILENO
                                                    : STDOUT_FILENO,
                                   .result_name = &call->result_name,
                                   .context = call,
                                   .result = write_result,
                                   .ready = announce_start,
                                   .show_progress = wants_progress ? show_progress : NULL,
                                   .clear_progress = clear_progress};
    OWNED(error) struct error *error = relay_run(&connection, &relay, status);
    clear_progress(call);
    if (error && makes_recording && call->started_ns && !error->code)
        return error_new("%s; %s has what was recorded until then", error->message,
                         call->result_name);
    return MOVE(error);
}

struct error *remote_run_command(const struct command *command, int argc, char **argv, int *status)
{
    SCOPED(remote_call) struct remote_call call = {.output.fd = -1};
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (strcmp(kinds[i].command, command->name) == 0)
            call.kind = &kinds[i];
    if (!call.kind)
        return command->run(argc, argv, status);
    const struct option_spec *tables[] = {remote_options,
                                          call.kind->has_targets ? remote_app_options : NULL, NULL};
    options_extend(&(struct option_extension){tables, &call, depends_on_machine, take_call});
    OWNED(error) struct error *error = command->run(argc, argv, status);
    options_extend(NULL);
    return call.is_taken ? run_on_target(&call, status) : MOVE(error);
}
