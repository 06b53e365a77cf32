#include "report/script.h"

#include "cli/cli.h"
#include "cli/reading.h"

static void write_sample(void *script, const struct sample *sample)
{
    script_write(script, sample);
}

static struct error *run_script(int argc, char **argv, int *status __attribute__((unused)))
{
    static const struct usage usage = {"script [OPTIONS] [FILE...]", .most_operands = -1};
    static const struct option_spec options[] = {
        {"json", 0, NULL, option_flag, offsetof(struct script_settings, json),
         "print one JSON object a line"},
        {"lines", 0, NULL, option_flag, offsetof(struct script_settings, shows_lines),
         "print each frame's file and line below it"},
        {0},
    };
    SCOPED(reading) struct reading reading = {0};
    struct script_settings settings = {0};
    struct operands files;
    TRY(options_parse(argc, argv, &usage,
                      (struct option_group[]){{reading_input_options, &reading},
                                              {options, &settings},
                                              {reading_options, &reading},
                                              {0}},
                      &files));
    reading.name_settings.no_lines = !settings.json && !settings.shows_lines;
    reading_init(&reading, &files);
    static char output_buffer[1 << 16];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    SCOPED(script) struct script script = {&reading.profile, reading.names, settings, stdout};
    TRY(reading_run(
        &reading,
        &(struct sink){.context = &script, .sample = write_sample, .needs_all_frames = true}));
    return reading_finish(&reading);
}

COMMAND("script", "print every sample with its stack", run_script);
