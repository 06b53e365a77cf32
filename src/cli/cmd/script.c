#include "report/script.h"

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"

struct script_command {
    struct reading reading;
    struct script_settings script;
};

#define AT(field) offsetof(struct script_command, field)

static const struct option_spec specs[] = {
    {"json", 0, NULL, option_flag, AT(script.json), "print one JSON object a line"},
    {"lines", 0, NULL, option_flag, AT(script.shows_lines),
     "print each frame's file and line below it"},
    {0},
};

static void script_command_deinit(void *settings)
{
    reading_deinit(&((struct script_command *)settings)->reading);
}

static void write_sample(void *script, const struct sample *sample)
{
    script_write(script, sample);
}

static struct error *run_script(struct call *call)
{
    struct script_command *command = call->settings;
    struct reading *reading = &command->reading;
    reading->name_settings.no_lines = !command->script.json && !command->script.shows_lines;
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
    return reading_finish(reading);
}

COMMAND({
    .name = "script",
    .summary = "print every sample with its stack",
    .synopsis = "script [OPTIONS] [FILE...]",
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct script_command),
    .deinit = script_command_deinit,
    .run = run_script,
});
