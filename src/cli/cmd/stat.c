#include "base/clock.h"
#include "base/file_guard.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/readiness.h"
#include "cli/remote.h"
#include "cli/target_options.h"
#include "cli/view/stat_print.h"
#include "os/stream.h"
#include "stat/stat_run.h"

struct stat_command {
    struct stat_settings settings;
    size_t last_events; /* the index of the first event of the last -e */
    struct stat_format format;
    struct readiness readiness;
    const char *output;
    bool appends;
    uint64_t interval_ns, interval_count, duration_ns, runs;
};

static void stat_command_init(void *settings)
{
    *(struct stat_command *)settings = (struct stat_command){.runs = 1};
}

static void stat_command_deinit(void *settings)
{
    struct stat_command *command = settings;
    event_list_deinit(&command->settings.events);
    targets_deinit(&command->settings.targets);
}

static struct error *parse_events(const char *text, void *target)
{
    struct stat_command *command = target;
    command->last_events = command->settings.events.count;
    return event_list_parse(&command->settings.events, text);
}

static struct error *parse_filter(const char *text, void *target)
{
    struct stat_command *command = target;
    return event_list_filter(&command->settings.events, command->last_events, text);
}

static struct error *parse_interval(const char *text, void *target)
{
    TRY(option_milliseconds(text, target));
    return *(uint64_t *)target < NS_PER_MS ? error_usage("'%s' is less than 1 ms", text) : NULL;
}

static struct error *parse_separator(const char *text, void *target)
{
    if (strpbrk(text, "\"\r\n"))
        return error_usage("a quote or a line break cannot separate fields");
    return option_text(strcmp(text, "\\t") == 0 ? "\t" : text, target);
}

static struct error *parse_csv(const char *text __attribute__((unused)), void *target)
{
    return option_text(",", target);
}

#define AT(field) offsetof(struct stat_command, field)

static const struct option_spec specs[] = {
    {"event", 'e', "EVENT,...", parse_events, 0, "what to count; see 'sonde list'",
     .role = OPTION_NAMES_EVENTS, .section = SECTION_EVENTS},
    {"filter", 0, "FILTER", parse_filter, 0, "for the tracepoints of the -e before it",
     .role = OPTION_FILTERS_EVENTS},
    {"tp-filter", 0, "FILTER", parse_filter, 0, .role = OPTION_FILTERS_EVENTS},
    {"detailed", 'd', NULL, option_flag, AT(settings.is_detailed), "count cache events too"},
    {"interval-print", 'I', "MS", parse_interval, AT(interval_ns),
     "print the counts of each interval", .section = SECTION_WHEN},
    {"interval", 0, "MS", parse_interval, AT(interval_ns)},
    {"interval-count", 0, "N", option_positive, AT(interval_count), "stop after N intervals"},
    {"duration", 0, "SECONDS", option_seconds, AT(duration_ns),
     "stop after this long, and end the command"},
    {"timeout", 0, "MS", parse_interval, AT(duration_ns)},
    {"repeat", 'r', "N", option_positive, AT(runs), "run N times, and print means with spread"},
    {"per-cpu", 0, NULL, option_flag, AT(settings.per_cpu), "a count for each CPU",
     .section = SECTION_OUTPUT},
    {"no-aggr", 'A', NULL, option_flag, AT(settings.per_cpu)},
    {"per-thread", 0, NULL, option_flag, AT(settings.per_thread), "a count for each thread"},
    {"no-scale", 0, NULL, option_flag, AT(format.is_raw), "leave multiplexed counts unscaled"},
    {"field-separator", 'x', "SEP", parse_separator, AT(format.separator), "print CSV"},
    {"csv", 0, NULL, parse_csv, AT(format.separator)},
    {"json", 'j', NULL, option_flag, AT(format.is_json), "print JSON"},
    {"output", 'o', "FILE", option_text, AT(output), "where to write (standard error)",
     .role = OPTION_HOST_ONLY},
    {"append", 0, NULL, option_flag, AT(appends), "add to that file"},
    {"pid", 0, "PID,...", option_id_list, AT(settings.targets.pids)},
    {0},
};

static struct error *check_stat(struct call *call)
{
    struct stat_command *command = call->settings;
    struct stat_settings *settings = &command->settings;
    settings->command = call->operands.count ? call->operands.items : NULL;
    settings->has_intervals = command->interval_ns;
    TRY(targets_check(&settings->targets));
    bool counts_command = targets_are_command(&settings->targets);
    if (counts_command && !settings->command)
        return error_usage("name a command or a target, as in 'sonde stat -- ./app' or -p PID");
    if (command->format.is_json && command->format.separator)
        return error_usage("-x and --json exclude each other");
    if (command->interval_count && !command->interval_ns)
        return error_usage("--interval-count needs -I");
    if (settings->per_thread && settings->targets.cgroup)
        return error_usage("--per-thread and --cgroup exclude each other");
    if (command->runs > 1 && command->interval_ns)
        return error_usage("-r and -I exclude each other");
    if (command->runs > 1 && !settings->command && !command->duration_ns)
        return error_usage("-r needs a command or --duration");
    if (command->runs > 1 && !targets_are_tasks(&settings->targets) && settings->per_thread)
        return error_usage("-r and --per-thread exclude each other: each run has new threads");
    return NULL;
}

static void find_host_side(void *settings, struct host_side *out)
{
    struct stat_command *command = settings;
    *out = (struct host_side){.output = command->output,
                              .readiness = command->readiness,
                              .targets = &command->settings.targets,
                              .appends = command->appends};
}

static const struct remote_support remote = {.has_targets = true, .find_host_side = find_host_side};

struct counting {
    const struct stat_command *command;
    struct stat_run_settings run;
    FILE *out;
    bool is_interrupted, has_counts;
};

static void say_warning(void *context __attribute__((unused)), const char *text)
{
    cli_say("%s", text);
}

static void print_counts(const struct counting *counting, uint64_t interval_end_ns)
{
    const struct stat_command *command = counting->command;
    struct stat_sheet sheet = {.plan = counting->run.plan,
                               .table = counting->run.table,
                               .interval_end_ns = interval_end_ns,
                               .has_command_times =
                                   !interval_end_ns && !command->duration_ns &&
                                   !counting->is_interrupted &&
                                   targets_are_command(&command->settings.targets)};
    OWNED_MEMORY char *text = NULL;
    size_t size;
    FILE *page = memory_checked(open_memstream(&text, &size));
    stat_print(&sheet, &command->format, page);
    fclose(page);
    stream_print(counting->out, memory_checked(text));
    stat_table_forget(counting->run.table);
}

/* The last interval is left to the caller, who stops the counters first. */
static enum stat_end wait_for_end(const struct counting *counting, struct stat_run *run)
{
    const struct stat_command *command = counting->command;
    uint64_t limit = command->duration_ns ?: UINT64_MAX, step = command->interval_ns;
    for (uint64_t due = step ?: limit, intervals = 1;; intervals++) {
        enum stat_end end = stat_run_wait(run, MIN(due, limit));
        if (end != STAT_GOES_ON || due >= limit || intervals == command->interval_count ||
            ferror(counting->out))
            return end;
        uint64_t now = stat_run_collect(run);
        print_counts(counting, now);
        due = (now / step + 1) * step;
    }
}

static struct error *count_once(struct counting *counting, bool is_first, int *status)
{
    OWNED(stat_run) struct stat_run *run = NULL;
    TRY(stat_run_create(&counting->run, &run));
    TRY(stat_run_start(run));
    if (counting->command->interval_ns && counting->command->output)
        TRY(cli_commit_output(counting->out, counting->command->output));
    if (is_first)
        readiness_announce(&counting->command->readiness);
    counting->is_interrupted = wait_for_end(counting, run) == STAT_INTERRUPTED;
    stat_run_stop(run);
    int command_status = stat_run_finish(run);
    *status = *status ?: command_status;
    /* A run that was cut short would spoil the mean of the whole ones. */
    if (counting->is_interrupted && !is_first)
        return NULL;
    uint64_t now = stat_run_collect(run);
    if (counting->command->interval_ns)
        print_counts(counting, now);
    return NULL;
}

static struct error *count(struct counting *counting, int *status)
{
    struct error *error = NULL;
    for (uint64_t run = 0; run < counting->command->runs && !error && !counting->is_interrupted;
         run++)
        error = count_once(counting, run == 0, status);
    counting->has_counts = !error || counting->run.table->elapsed_ns.count;
    if (counting->run.table->elapsed_ns.count)
        print_counts(counting, 0);
    return error;
}

static struct error *run_stat(struct call *call)
{
    struct stat_command *command = call->settings;
    struct targets *targets = &command->settings.targets;
    TRY(targets_find_named(targets));
    targets->by_thread = command->settings.per_thread && targets_are_cpus(targets);
    SCOPED(stat_plan) struct stat_plan plan = {0};
    TRY(stat_plan_init(&plan, &command->settings));

    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    SCOPED(stat_table) struct stat_table table = {0};
    struct counting counting = {
        .command = command,
        .run = {.plan = &plan, .table = &table, .signals = signals, .warn = say_warning},
        .out = stderr};
    file_guard_add_command(command->settings.command);
    if (command->output)
        TRY(cli_open_output_as(command->output, command->appends ? RESULT_APPEND : RESULT_REPLACE,
                               &counting.out));
    OWNED(error) struct error *failure = count(&counting, &call->status);
    if (!counting.has_counts) {
        cli_discard_output(counting.out);
        return MOVE(failure);
    }
    OWNED(error)
    struct error *write_failure =
        command->output ? cli_close_output(counting.out, command->output) : NULL;
    return failure ? MOVE(failure) : MOVE(write_failure);
}

COMMAND({
    .name = "stat",
    .summary = "count events in a command, a process or the system",
    .synopsis = "stat [OPTIONS] [[--] COMMAND...]",
    .examples = {{"stat -r 10 -- ./benchmark", "the means of ten runs"},
                 {"stat -p 1234 -I 1000 -e page-faults", "one event, each second"}},
    .groups = {{specs}, {target_options, AT(settings.targets)}, {readiness_options, AT(readiness)}},
    .takes_command = true,
    .remote = &remote,
    .settings_size = sizeof(struct stat_command),
    .init = stat_command_init,
    .deinit = stat_command_deinit,
    .check = check_stat,
    .run = run_stat,
});
