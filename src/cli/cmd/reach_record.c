#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/cmd/reach_subcommands.h"
#include "cli/reach_reading.h"
#include "engine/preload.h"
#include "inprocess/reach_environment.h"
#include "reach/dump.h"
#include "reach/exact.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>

struct settings {
    const char *directory;
    bool is_exact, wants_all_libraries;
    option_texts library_globs;
    uint64_t interval_ns, dump_period_ns, signal, duration_ns;
};

static struct error *parse_interval(const char *text, void *target)
{
    TRY(option_milliseconds(text, target));
    uint64_t ns = *(uint64_t *)target;
    return ns < 1000 || ns > 1000 * NS_PER_SECOND
               ? error_usage("'%s' is not a number of milliseconds from 0.001 to 1000000", text)
               : NULL;
}

#define SETTING(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
    {"output", 'o', "DIR", option_text, SETTING(directory), "add dumps here (default sonde.reach)"},
    {"exact", 0, NULL, option_flag, SETTING(is_exact), "find every call, in order, by breakpoints"},
    {"library", 0, "GLOB", option_text_each, SETTING(library_globs),
     "with --exact: cover these libraries too"},
    {"libraries", 0, NULL, option_flag, SETTING(wants_all_libraries),
     "with --exact: cover every library"},
    {"interval", 0, "MS", parse_interval, SETTING(interval_ns),
     "a thread's CPU time between samples (default 10)"},
    {"dump-period", 0, "SECONDS", option_seconds, SETTING(dump_period_ns),
     "how often a process replaces its dump (default 0.25)"},
    {"signal", 0, "NUMBER", option_positive, SETTING(signal), "sample with this, not SIGURG"},
    {"duration", 0, "SECONDS", option_seconds, SETTING(duration_ns), "end the command after this"},
    {0},
};

/* A command that runs, and the ways in which Sonde can be told to end it. */
struct running {
    struct launch *launch;
    int signals;
    uint64_t deadline_ns;
};

static void running_deinit(struct running *running)
{
    launch_destroy(running->launch);
    fd_cleanup(&running->signals);
}

static struct error *running_init(struct running *running, char **command)
{
    launch_raise_own_descriptor_limit();
    TRY(signals_watch(&running->signals));
    return launch_create(&(struct launch_settings){.argv = command}, &running->launch);
}

static struct error *running_release(struct running *running, uint64_t duration_ns)
{
    running->deadline_ns = duration_ns ? monotonic_ns() + duration_ns : UINT64_MAX;
    return launch_release(running->launch);
}

/* Gives the status of a command that ends by itself, and otherwise 0. */
static int running_finish(struct running *running)
{
    for (;;) {
        bool has_ended = launch_has_ended(running->launch);
        struct stop_request request = signals_take(running->signals);
        if (has_ended && !request.signal)
            return launch_status(running->launch);
        if (request.signal || monotonic_ns() >= running->deadline_ns) {
            launch_end(running->launch, request);
            return 0;
        }
        poll((struct pollfd[]){{launch_fd(running->launch), POLLIN}, {running->signals, POLLIN}}, 2,
             milliseconds_until(running->deadline_ns));
    }
}

static void describe_exact(const struct exact *exact, const char *path)
{
    const struct traced_binaries *binaries = exact_binaries(exact);
    size_t called = 0, known = 0, with_symbols = 0;
    vector_each (each, &binaries->all) {
        if (!(*each)->covers_functions)
            continue;
        called += (*each)->first_calls.count;
        known += (*each)->sorted.count;
        with_symbols += !(*each)->is_stripped;
        if (!(*each)->trap.size)
            cli_say("%s is built for a CPU on which --exact does not work", (*each)->binary->path);
    }
    /* A stripped shell that starts the real program is no cause for a warning. */
    if (binaries->all.count && !with_symbols)
        reach_warn_of_stripped(binaries->all.items[0]->binary);
    cli_say("%zu of %zu functions ran; wrote %s", called, known, path);
}

static struct error *record_exactly(const struct settings *settings, char **command, int *status)
{
    SCOPED(running) struct running running = {.signals = -1};
    TRY(running_init(&running, command));
    OWNED(exact) struct exact *exact = NULL;
    struct exact_scope scope = {.library_globs = settings->library_globs.items,
                                .library_glob_count = settings->library_globs.count};
    TRY(exact_create(running.launch, scope, &exact));
    TRY(running_release(&running, settings->duration_ns));
    OWNED(error) struct error *failure = exact_run(exact, running.signals, running.deadline_ns);
    if (!failure)
        *status = running_finish(&running);

    const char *name = text_file_name(command[0]);
    SCOPED(coverage) struct coverage coverage = {0};
    exact_add_run(exact, name, &coverage);
    SCOPED(buffer) struct buffer dump = {0};
    dump_write(&coverage, NULL, &dump);
    OWNED_MEMORY char *path = string_format(
        "%s/%.15s-%d-%08" PRIx64 REACH_SUFFIX, settings->directory, name + strspn(name, "."),
        launch_pid(running.launch), coverage.runs.items[0].id >> 32);
    TRY(result_file_save(path, RESULT_REPLACE, buffer_span(&dump)));
    describe_exact(exact, path);
    return MOVE(failure);
}

static void set_number(const char *variable, uint64_t value)
{
    OWNED_MEMORY char *text = string_format("%" PRIu64, MIN(value, INT32_MAX));
    if (value)
        setenv(variable, text, true);
}

static struct error *set_library_variables(const struct settings *settings)
{
    OWNED_MEMORY char *preload = NULL, *sanitizer = preload_sanitizer_options();
    TRY(preload_value(REACH_LIBRARY, &preload));
    OWNED_MEMORY char *directory = realpath(settings->directory, NULL);
    if (!directory)
        return error_errno("cannot write to %s", settings->directory);
    setenv("LD_PRELOAD", preload, true);
    setenv("ASAN_OPTIONS", sanitizer, true);
    setenv(REACH_DIR_VARIABLE, directory, true);
    /* A process that a signal, _exit() or exec ends leaves only its last periodic dump. */
    uint64_t period_ns = settings->dump_period_ns ? settings->dump_period_ns : NS_PER_SECOND / 4;
    set_number(REACH_DUMP_PERIOD_VARIABLE, MAX(period_ns / NS_PER_MS, 1));
    set_number(REACH_INTERVAL_VARIABLE, (settings->interval_ns + 500) / 1000);
    set_number(REACH_SIGNAL_VARIABLE, settings->signal);
    return NULL;
}

static size_t count_dumps(const char *path)
{
    size_t count = 0;
    DIR *directory = opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        count += text_ends_with(entry->d_name, REACH_SUFFIX);
    if (directory)
        closedir(directory);
    return count;
}

static struct error *record_samples(const struct settings *settings, char **command, int *status)
{
    struct error *obstacle = preload_check_command(command[0]);
    if (obstacle)
        return error_wrap(obstacle, "cannot sample without --exact");
    TRY(set_library_variables(settings));
    size_t before = count_dumps(settings->directory);
    SCOPED(running) struct running running = {.signals = -1};
    TRY(running_init(&running, command));
    TRY(running_release(&running, settings->duration_ns));
    *status = running_finish(&running);
    const char *suspicion = preload_suspicion(*status);
    if (suspicion)
        cli_say("%s", suspicion);
    size_t after = count_dumps(settings->directory);
    if (after > before)
        cli_say("wrote %zu dump%s in %s", after - before, text_plural(after - before),
                settings->directory);
    else
        cli_say("no dump was written: a process that ends by a signal, _exit() or exec must "
                "last for one --dump-period");
    return NULL;
}

static struct error *prepare_directory(const char *path)
{
    TRY(directory_prepare(path, 0777));
    /* A full disk shows now, and not after the run. Not every file system has nameless files. */
    OWNED_FD int trial = open(path, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (trial >= 0 && write(trial, "", 1) < 0)
        return error_errno("cannot write to %s", path);
    return NULL;
}

static void settings_init(void *settings)
{
    *(struct settings *)settings = (struct settings){.directory = "sonde.reach"};
}

static void settings_deinit(void *settings)
{
    vector_free(&((struct settings *)settings)->library_globs);
}

static struct error *check_record(struct call *call)
{
    struct settings *settings = call->settings;
    if (settings->wants_all_libraries)
        vector_push(&settings->library_globs, "*");
    if (!call->operands.count)
        return error_usage("name a command to run; see 'sonde reach record --help'");
    if (!settings->is_exact && settings->library_globs.count)
        return error_usage("--library and --libraries go with --exact; sampling covers them all");
    if (settings->is_exact &&
        (settings->interval_ns || settings->dump_period_ns || settings->signal))
        return error_usage("--interval, --dump-period and --signal do not go with --exact");
    if (settings->signal >= NSIG || settings->signal == SIGKILL || settings->signal == SIGSTOP)
        return error_usage("--signal: %" PRIu64 " cannot be used for sampling", settings->signal);
    return NULL;
}

static struct error *run_record(struct call *call)
{
    const struct settings *settings = call->settings;
    TRY(prepare_directory(settings->directory));
    return settings->is_exact ? record_exactly(settings, call->operands.items, &call->status)
                              : record_samples(settings, call->operands.items, &call->status);
}

const struct command reach_record_command = {
    .name = "record",
    .summary = "run a command, and note which of its code runs",
    .synopsis = "reach record [OPTIONS] -- COMMAND...",
    .examples = {{"reach record -o runs -- ./app", "by sampling"},
                 {"reach record --exact -o runs -- ./app", "every function that ran"}},
    .groups = {{options}},
    .takes_command = true,
    .settings_size = sizeof(struct settings),
    .init = settings_init,
    .deinit = settings_deinit,
    .check = check_record,
    .run = run_record,
};
