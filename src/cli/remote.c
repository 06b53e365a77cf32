#include "cli/remote.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config_options.h"
#include "cli/control_channel.h"
#include "cli/parser.h"
#include "cli/remote_options.h"
#include "cli/simpleperf_words.h"
#include "cli/view/status_line.h"
#include "os/signals.h"
#include "os/stream.h"
#include "os/targets.h"
#include "remote/relay.h"
#include "session/snapshot_stream.h"

#include <fcntl.h>

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)

struct remote_call {
    const struct remote_settings *settings;
    struct host_side host;
    bool makes_recording;

    struct remote_job job;
    VECTOR(char *) owned_texts;

    struct output output;      /* of a recording */
    struct result_file counts; /* of stat */
    const char *result_name;
    uint64_t received, started_ns, progress_due_ns;
    bool is_progress_shown;

    struct buffer snapshots;   /* the start of one that is still coming */
    struct buffer commands;    /* lines for the recorder, until the relay sends them */
    VECTOR(bool) wants_answer; /* for each that it has yet to acknowledge: it was --control's */
};

static void remote_call_deinit(struct remote_call *call)
{
    remote_job_deinit(&call->job);
    vector_each (text, &call->owned_texts)
        free(*text);
    vector_free(&call->owned_texts);
    output_deinit(&call->output);
    result_file_deinit(&call->counts);
    buffer_deinit(&call->snapshots);
    buffer_deinit(&call->commands);
    vector_free(&call->wants_answer);
}

static const char *keep(struct remote_call *call, char *text)
{
    vector_push(&call->owned_texts, text);
    return text;
}

static struct error *read_config(struct remote_call *call)
{
    const char *name = config_name(call->host.config_path);
    SCOPED(buffer) struct buffer text = {0};
    TRY(config_read(call->host.config_path, &text));
    SCOPED(config_plan) struct config_plan plan = {0};
    TRY(trace_config_parse(&plan.config, name, buffer_span(&text)));
    if (strlen(buffer_text(&text)) != text.count)
        return error_usage("%s is not a configuration in text form", name);
    call->host.samples_heap = plan.config.heap.interval;
    call->job.config = keep(call, string_copy(buffer_text(&text)));
    call->job.config_name = keep(call, text_clean(name, TEXT_FOR_TERMINAL));
    return NULL;
}

static struct error *target_app(struct targets *targets)
{
    if (targets_are_tasks(targets) || targets->all || targets->cgroup)
        return error_usage("--app excludes -p, -t, -a and --cgroup");
    vector_push(&targets->pids, 1); /* For the check. The agent supplies the real ones. */
    return NULL;
}

static void forward_words(struct remote_call *call, const struct parsed_call *parsed)
{
    if (call->host.keeps_last)
        vector_push(&call->job.words, "--stream-snapshots");
    vector_each (use, &parsed->uses) {
        const struct option_spec *spec = use->option.spec;
        if (use->option.is_remote || spec->role == OPTION_HOST_ONLY)
            continue;
        if (spec->is_value_optional && use->value) {
            vector_push(&call->job.words,
                        keep(call, string_format("--%s=%s", spec->name, use->value)));
            continue;
        }
        vector_push(&call->job.words, keep(call, use->letter ? string_format("-%c", use->letter)
                                                             : string_format("--%s", spec->name)));
        if (use->value)
            vector_push(&call->job.words, use->value);
    }
    vector_push(&call->job.words, "--");
    for (char **operand = parsed->call.operands.items; *operand; operand++)
        vector_push(&call->job.words, *operand);
}

static struct error *hand_to_simpleperf(struct remote_call *call, const struct parsed_call *parsed)
{
    if (!call->makes_recording)
        return error_usage("--simpleperf is for record");
    if (call->host.control->is_open)
        return error_usage("--simpleperf and --control exclude each other");
    OWNED_VECTOR option_texts words = {0};
    struct error *error = simpleperf_words(parsed, &words);
    vector_each (word, &words)
        vector_push(&call->job.words, keep(call, (char *)*word));
    call->job.command = SIMPLEPERF_JOB;
    return error;
}

static bool writes_to_standard_output(const struct remote_call *call)
{
    return call->host.output && strcmp(call->host.output, "-") == 0;
}

static void set_result_name(struct remote_call *call, const char *path)
{
    call->result_name = writes_to_standard_output(call)
                            ? "standard output"
                            : keep(call, text_clean(path, TEXT_FOR_TERMINAL));
}

static struct error *open_output(struct remote_call *call)
{
    if (call->makes_recording) {
        char *expanded;
        TRY(output_expand_name(call->host.output, &expanded));
        call->host.output = keep(call, expanded);
    }
    const char *path = call->host.output;
    if (!path)
        return NULL;
    /* The name is final only once sampling has begun, so the target gets a stand-in for it. */
    call->job.result_name = keep(call, string_format("[output of sonde %d]", getpid()));
    set_result_name(call, path);
    if (call->makes_recording) {
        TRY(output_init(&call->output, path));
        return call->host.keeps_last && !call->output.path
                   ? error_usage("--keep-last writes files, and %s is a stream", path)
                   : NULL;
    }
    if (writes_to_standard_output(call))
        return NULL;
    return result_file_init(&call->counts, path,
                            call->host.appends ? RESULT_APPEND : RESULT_REPLACE);
}

static void clear_progress(void *context)
{
    struct remote_call *call = context;
    if (call->is_progress_shown)
        status_line_clear();
    call->is_progress_shown = false;
}

static struct error *write_snapshots(struct remote_call *call, struct span more)
{
    struct buffer *pending = &call->snapshots;
    buffer_put(pending, more.bytes, more.size);
    struct span rest = buffer_span(pending), bytes;
    for (bool is_dated; snapshot_stream_next(&rest, &bytes, &is_dated);) {
        OWNED_MEMORY char *path = NULL;
        OWNED(error)
        struct error *error = snapshot_write(&call->output, bytes, is_dated ? &path : NULL);
        if (error && !is_dated)
            return MOVE(error);
        /* The next one may find room, so the recording goes on. */
        clear_progress(call);
        if (error)
            cli_say("%s", error->message);
        else if (path && !call->host.is_quiet)
            cli_say("a snapshot is in %s", path);
    }
    if (rest.size < pending->count)
        memmove(pending->items, rest.bytes, rest.size);
    pending->count = rest.size;
    return NULL;
}

static struct error *write_result(void *context, struct span bytes)
{
    struct remote_call *call = context;
    call->received += bytes.size;
    if (call->host.keeps_last)
        return write_snapshots(call, bytes);
    int fd = call->makes_recording             ? call->output.fd
             : writes_to_standard_output(call) ? STDOUT_FILENO
                                               : call->counts.fd;
    TRY(stream_write(fd, call->result_name, bytes));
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
    readiness_announce(&call->host.readiness);
    call->host.readiness = (struct readiness){0};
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
                                            call->received / 1e3, call->settings->address.url);
    call->is_progress_shown |= status_line_show(line);
}

/* The sums are on the target, but any prefix of a recording has live and peak. */
static void copy_recording(void *context)
{
    struct remote_call *call = context;
    SCOPED(mapped_file) struct mapped_file file = {0};
    OWNED_MEMORY char *path = NULL;
    OWNED(error)
    struct error *error =
        call->output.path && call->started_ns
            ? mapped_file_open(&file, call->output.path)
                  ?: output_save_dated(&call->output, file.span, &path)
            : error_new("a snapshot needs a recording that is being written to a file");
    clear_progress(call);
    if (error)
        cli_say("%s", error->message);
    else if (!call->host.is_quiet)
        cli_say("the recording so far is in %s", path);
}

static void send_command(struct remote_call *call, enum control_command command, bool wants_answer)
{
    buffer_put_format(&call->commands, "%s\n", control_command_name(command));
    vector_push(&call->wants_answer, wants_answer);
}

static void ask_for_snapshot(void *call)
{
    send_command(call, CONTROL_SNAPSHOT, false);
}

static int read_control(void *context, bool is_readable)
{
    struct remote_call *call = context;
    struct control_channel *channel = call->host.control;
    if (is_readable)
        control_channel_read(channel);
    for (enum control_command next; is_readable && (next = control_channel_next(channel));) {
        bool is_copy = next == CONTROL_SNAPSHOT && call->host.samples_heap;
        if (is_copy)
            copy_recording(call);
        send_command(call, is_copy ? CONTROL_PING : next, true);
    }
    return control_channel_fd(channel);
}

static void acknowledge(void *context)
{
    struct remote_call *call = context;
    if (!call->wants_answer.count)
        return;
    if (*call->wants_answer.items)
        control_channel_acknowledge(call->host.control);
    memmove(call->wants_answer.items, call->wants_answer.items + 1, --call->wants_answer.count);
}

static struct error *run_on_target(struct remote_call *call, bool has_operands, int *status)
{
    bool has_input = has_operands && fcntl(STDIN_FILENO, F_GETFD) >= 0;
    bool makes_recording = call->makes_recording;
    call->job.signals = signals_inherited();
    call->job.wants_readiness =
        makes_recording || call->host.readiness.fd || call->host.readiness.path;
    call->job.takes_commands =
        call->host.keeps_last || (call->host.control && call->host.control->is_open);
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    TRY(open_output(call));

    struct connection_hooks hooks = remote_hooks(signals, call->host.is_quiet);
    SCOPED(connection) struct connection connection = {0};
    TRY(connection_open(&connection, call->settings, &hooks));
    bool wants_progress = makes_recording && !call->host.is_quiet && isatty(STDERR_FILENO);
    struct relay_settings relay = {.job = &call->job,
                                   .hooks = &hooks,
                                   .has_command = has_operands,
                                   .input_fd = has_input ? STDIN_FILENO : -1,
                                   .output_fd = makes_recording && writes_to_standard_output(call)
                                                    ? STDERR_FILENO
                                                    : STDOUT_FILENO,
                                   .result_name = &call->result_name,
                                   .context = call,
                                   .result = write_result,
                                   .ready = announce_start,
                                   .take_snapshot = call->host.samples_heap ? copy_recording
                                                    : call->host.keeps_last ? ask_for_snapshot
                                                                            : NULL,
                                   .commands = &call->commands,
                                   .read_control = call->job.takes_commands ? read_control : NULL,
                                   .acknowledge = acknowledge,
                                   .show_progress = wants_progress ? show_progress : NULL,
                                   .clear_progress = clear_progress};
    OWNED(error) struct error *error = relay_run(&connection, &relay, status);
    clear_progress(call);
    if (error && makes_recording && call->started_ns && !error->code)
        return error_new("%s; %s has %s", error->message, call->result_name,
                         call->host.keeps_last ? "the last snapshot, if there was one"
                                               : "what was recorded until then");
    return MOVE(error);
}

static struct host_side host_side_of(const struct parsed_call *parsed)
{
    struct host_side host = {0};
    if (parsed->command->remote->find_host_side)
        parsed->command->remote->find_host_side(parsed->call.settings, &host);
    return host;
}

bool remote_is_wanted(const struct parsed_call *parsed)
{
    return parsed->remote.address.url && !host_side_of(parsed).needs_no_target;
}

struct error *remote_run(struct parsed_call *parsed)
{
    SCOPED(remote_call)
    struct remote_call call = {.settings = &parsed->remote,
                               .host = host_side_of(parsed),
                               .makes_recording = parsed->command->remote->makes_recording,
                               .job = {.command = parsed->command->name, .app = parsed->remote.app},
                               .output.fd = -1};
    if (parsed->remote.app)
        TRY(target_app(call.host.targets));
    TRY(parsed_call_check(parsed));
    if (call.host.config_path)
        TRY(read_config(&call));
    if (parsed->remote.by_simpleperf)
        TRY(hand_to_simpleperf(&call, parsed));
    else
        forward_words(&call, parsed);
    return run_on_target(&call, parsed->call.operands.count, &parsed->call.status);
}
