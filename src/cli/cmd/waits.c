#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/wait_print.h"

enum { TEXT_ROWS = 20 };

struct waits_command {
    struct reading reading;
    uint64_t max_rows;
    bool json;
};

#define AT(field) offsetof(struct waits_command, field)

static const struct option_spec specs[] = {
    {"limit", 0, "ROWS", option_positive, AT(max_rows), "show so many (20; with --json, all)"},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static void print_json(const struct reading *reading, const struct wait_log *log, size_t count)
{
    SCOPED(script)
    struct script script = {
        .profile = &reading->profile, .names = reading->names, .settings.json = true};
    fputs("{\"rows\": [", stdout);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", stdout);
        wait_print_json(log, &script, &log->waits.items[i]);
    }
    puts("]}");
}

static void print_text(const struct reading *reading, const struct wait_log *log, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "\n" : "", stdout);
        wait_print(log, reading->names, &log->waits.items[i]);
    }
}

static struct error *run_waits(struct call *call)
{
    struct waits_command *command = call->settings;
    struct reading *reading = &command->reading;
    reading->name_settings.no_lines = !command->json;
    reading->name_settings.is_for_people = !command->json;
    reading_init(reading, &call->operands);
    SCOPED(wait_log) struct wait_log log = {.profile = &reading->profile};
    struct sink sink = wait_log_sink(&log);
    TRY(reading_run(reading, &sink));
    wait_log_finish(&log);
    uint64_t max_rows = command->max_rows ?: command->json ? UINT64_MAX : TEXT_ROWS;
    (command->json ? print_json : print_text)(reading, &log, MIN(log.waits.count, max_rows));
    if (!profile_has_waits(&reading->profile))
        cli_say("there are no waits: record with --off-cpu");
    else if (!log.waits.count && reading->summary.samples)
        cli_say("there is no wait among the samples");
    else if (log.has_ended_wait && !log.has_wakeup)
        cli_say("the wakers are unknown: --off-cpu records them as root, or with CAP_PERFMON and a "
                "readable tracefs");
    return reading_finish(reading);
}

static void waits_command_deinit(void *settings)
{
    reading_deinit(&((struct waits_command *)settings)->reading);
}

COMMAND({
    .name = "waits",
    .summary = "show the longest waits, with where each blocked and who ended it",
    .synopsis = "waits [OPTIONS] [FILE...]",
    .examples = {{"waits", "after record --off-cpu"},
                 {"waits --comm 'worker*' --json", "of some threads, for a program to read"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct waits_command),
    .deinit = waits_command_deinit,
    .run = run_waits,
});
