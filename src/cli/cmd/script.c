#include "report/script.h"

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"

struct script_command {
    struct reading reading;
    struct script_settings script;
    bool shows_lines, has_fields;
};

static struct error *parse_fields(const char *text, void *target)
{
    struct script_command *command = target;
    command->has_fields = true;
    return script_fields_parse(text, &command->script.fields);
}

#define AT(field) offsetof(struct script_command, field)

static const struct option_spec specs[] = {
    {"json", 0, NULL, option_flag, AT(script.json), "print one JSON object a line"},
    {"lines", 0, NULL, option_flag, AT(shows_lines), "print each frame's file and line below it"},
    {"fields", 'F', "FIELD,...", parse_fields, 0,
     "what to print, as in perf: comm,tid,ip,sym or +pid"},
    {0},
};

static void script_command_init(void *settings)
{
    *(struct script_command *)settings =
        (struct script_command){.script.fields = SCRIPT_USUAL_FIELDS};
}

static void script_command_deinit(void *settings)
{
    reading_deinit(&((struct script_command *)settings)->reading);
}

static void write_sample(void *script, const struct sample *sample)
{
    script_write(script, sample);
}

static struct error *check_script(struct call *call)
{
    const struct script_command *command = call->settings;
    return command->has_fields && command->script.json
               ? error_usage("-F and --json exclude each other")
               : NULL;
}

static struct error *run_script(struct call *call)
{
    struct script_command *command = call->settings;
    struct reading *reading = &command->reading;
    command->script.fields |= command->shows_lines ? SCRIPT_SRCLINE : 0;
    reading->name_settings.no_lines =
        !command->script.json && !(command->script.fields & SCRIPT_SRCLINE);
    reading_init(reading, &call->operands);
    static char output_buffer[1 << 16];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    SCOPED(script)
    struct script script = {.profile = &reading->profile,
                            .names = reading->names,
                            .settings = command->script,
                            .out = stdout};
    TRY(reading_run(
        reading,
        &(struct sink){.context = &script, .sample = write_sample, .needs_all_frames = true}));
    reading_say_how_to_name(reading);
    return reading_finish(reading);
}

COMMAND({
    .name = "script",
    .summary = "print every sample with its stack",
    .synopsis = "script [OPTIONS] [FILE...]",
    .examples = {{"script --lines", "every sample, with files and lines"},
                 {"script --json --pid 1234", "one process, for a program to read"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct script_command),
    .init = script_command_init,
    .deinit = script_command_deinit,
    .check = check_script,
    .run = run_script,
});
