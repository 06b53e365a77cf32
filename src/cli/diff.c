#include "base/text.h"
#include "cli/cli.h"
#include "cli/diff_print.h"
#include "cli/reading.h"
#include "export/flame.h"
#include "export/svg.h"

#define DEFAULT_NOISE_PERCENT 4
#define DEFAULT_CONFIDENCE_PERCENT 95

enum { TERMINAL_ROWS = 30 };

struct diff_options {
    option_texts files[DIFF_SIDES];
    option_texts pair; /* BEFORE and AFTER, from -i and then from the operands */
    struct diff_settings settings;
    double noise_percent, confidence_percent, fail_above;
    uint64_t most_rows;
    const char *svg;
    bool json, shows_all;
};

/** One recording. Its reading borrows the filters of the command line's. */
struct input {
    const char *path;
    enum diff_side side;
    struct reading reading;
    struct sample_log log;
    struct measures measures;
};

struct inputs {
    struct input *items;
    size_t count;
};

/* A cost can grow by more than the whole that it was. */
static struct error *parse_growth(const char *text, void *target)
{
    OWNED_MEMORY char *number = string_copy(text);
    if (text_ends_with(number, "%"))
        number[strlen(number) - 1] = 0;
    return text_to_double(number, target) ? NULL : error_usage("'%s' is not a percentage", text);
}

#define AT(field) offsetof(struct diff_options, field)

static const struct option_spec specs[] = {
    {"input", 'i', "FILE", option_text_each, AT(pair), "BEFORE, and given again AFTER"},
    {"before", 0, "FILE", option_text_each, AT(files[DIFF_BEFORE]),
     "one more run of the old version"},
    {"after", 0, "FILE", option_text_each, AT(files[DIFF_AFTER]),
     "one more run of the new version"},
    {"absolute", 0, NULL, option_flag, AT(settings.is_absolute), "compare costs, not shares"},
    {"children", 0, NULL, option_flag, AT(settings.by_total),
     "compare each function's total, not its self"},
    {"fail-above", 0, "PERCENT", parse_growth, AT(fail_above),
     "exit 1 if a function grew by more points, beyond noise"},
    {"noise", 0, "PERCENT", option_percent, AT(noise_percent),
     "how much a function varies from run to run, at least (4)"},
    {"confidence", 0, "PERCENT", option_percent, AT(confidence_percent),
     "that all intervals hold at once (95)"},
    {"svg", 0, "FILE", option_text, AT(svg), "also write a differential flame graph"},
    {"limit", 0, "ROWS", option_positive, AT(most_rows),
     "show so many rows (30 on a terminal, else all)"},
    {"all", 0, NULL, option_flag, AT(shows_all), "show every row, on a terminal too"},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static void diff_options_deinit(struct diff_options *options)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        vector_free(&options->files[side]);
    vector_free(&options->pair);
}

static bool draws_to_standard_output(const struct diff_options *options)
{
    return options->svg && strcmp(options->svg, "-") == 0;
}

static struct error *settle(struct diff_options *options, const struct operands *files)
{
    for (int i = 0; i < files->count; i++)
        vector_push(&options->pair, files->items[i]);
    for (size_t side = 0; side < MIN(options->pair.count, DIFF_SIDES); side++)
        vector_push(&options->files[side], options->pair.items[side]);
    if ((options->pair.count && options->pair.count != DIFF_SIDES) ||
        !options->files[DIFF_BEFORE].count || !options->files[DIFF_AFTER].count)
        return error_usage("name two recordings: sonde diff BEFORE AFTER");
    if (options->confidence_percent < 50 || options->confidence_percent >= 100)
        return error_usage("--confidence must be at least 50, and below 100");
    if (options->json && draws_to_standard_output(options))
        return error_usage("--json and --svg cannot both go to standard output");
    options->settings.noise = options->noise_percent / 100;
    options->settings.confidence = options->confidence_percent / 100;
    options->settings.least_width = options->svg ? FLAME_LEAST_WIDTH : 0;
    if (!options->most_rows && !options->json && !options->shows_all && isatty(STDOUT_FILENO))
        options->most_rows = TERMINAL_ROWS;
    return NULL;
}

static void inputs_deinit(struct inputs *inputs)
{
    vector_each (input, inputs) {
        measures_deinit(&input->measures);
        sample_log_deinit(&input->log);
        input->reading.filter_settings = (struct filter_settings){0};
        input->reading.fleet_filter = (struct fleet_filter){0};
        reading_deinit(&input->reading);
    }
    free(inputs->items);
}

static struct error *read_input(struct input *input, const struct reading *shared,
                                const char *output)
{
    struct reading *reading = &input->reading;
    reading->name_settings = shared->name_settings;
    reading->name_settings.no_lines = true;
    reading->filter_settings = shared->filter_settings;
    reading->fleet_filter = shared->fleet_filter;
    vector_push(&reading->inputs, input->path);
    reading_init(reading, NULL);
    TRY(reading_refuse_as_output(reading, output));
    input->log.by_event.profile = &reading->profile;
    struct sink sink = sample_log_sink(&input->log);
    TRY(reading_run(reading, &sink));
    input->measures = tally_measures(&input->log.by_event, reading_joins_time(reading));
    if (input->measures.count)
        return NULL;
    TRY(reading_damage(reading));
    return error_new("%s has no samples%s", input->path,
                     reading->unfiltered_samples ? " that match the filters" : "");
}

static struct error *read_inputs(struct inputs *inputs, const struct diff_options *options,
                                 const struct reading *shared)
{
    inputs->items = memory_new(options->files[DIFF_BEFORE].count + options->files[DIFF_AFTER].count,
                               sizeof *inputs->items);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        vector_each (path, &options->files[side]) {
            struct input *input = &inputs->items[inputs->count++];
            *input = (struct input){*path, side};
            TRY(read_input(input, shared, options->svg));
        }
    }
    return NULL;
}

static const struct measure *measure_named(const struct input *input, const char *name)
{
    vector_each (measure, &input->measures)
        if (strcmp(measure->name, name) == 0)
            return measure;
    return NULL;
}

/* The first event that every input has, or NULL. */
static const char *common_event(const struct inputs *inputs)
{
    vector_each (measure, &inputs->items[0].measures) {
        size_t having = 0;
        vector_each (input, inputs)
            having += measure_named(input, measure->name) != NULL;
        if (having == inputs->count)
            return measure->name;
    }
    return NULL;
}

/* The shares of cycles and of a clock can be compared, as when one side ran in a virtual machine.
 */
static struct error *compare(const struct inputs *inputs, const struct diff_settings *settings,
                             struct diff *diff)
{
    const char *event = common_event(inputs);
    OWNED_VECTOR VECTOR(struct diff_run) runs = {0};
    bool has_choice = false;
    vector_each (input, inputs) {
        const struct measure *measure = event ? measure_named(input, event) : input->measures.items;
        vector_push(&runs, (struct diff_run){input->side, &input->reading.profile,
                                             input->reading.names, &input->log, measure});
        has_choice |= input->measures.count > 1;
        if (strcmp(measure->name, runs.items[0].measure->name) == 0)
            continue;
        OWNED_MEMORY char *mismatch =
            string_format("%s has %s, but %s has %s", inputs->items[0].path,
                          runs.items[0].measure->name, input->path, measure->name);
        if (settings->is_absolute)
            return error_new("%s: their costs cannot be compared", mismatch);
        cli_say("%s: shares can differ for that reason alone", mismatch);
    }
    if (event && has_choice)
        cli_say("comparing %s; choose another with --event", event);
    diff_init(diff, runs.items, runs.count, settings);
    return NULL;
}

static struct error *draw(const struct diff *diff, const struct diff_options *options)
{
    OWNED_MEMORY char *title =
        string_format("%s \xe2\x86\x92 %s", options->files[0].items[0], options->files[1].items[0]);
    FILE *out;
    TRY(cli_open_output(options->svg, &out));
    svg_write_diff(diff, title, out);
    return cli_close_output(out, options->svg);
}

static bool report_growth(const struct diff *diff, double points)
{
    bool has_grown = false;
    fflush(stdout);
    vector_each (row, &diff->rows) {
        if (!diff_row_grew(diff, row, points))
            continue;
        struct diff_texts texts = diff_texts_of(diff, diff_row_change(diff, row));
        cli_say("grew by more than %g points, from %s to %s: %s", points, texts.before, texts.after,
                row->name);
        has_grown = true;
    }
    return has_grown;
}

static struct error *run_diff(int argc, char **argv, int *status)
{
    static const struct usage usage = {"diff [OPTIONS] BEFORE AFTER", .most_operands = DIFF_SIDES};
    SCOPED(reading) struct reading shared = {0};
    SCOPED(diff_options)
    struct diff_options options = {.noise_percent = DEFAULT_NOISE_PERCENT,
                                   .confidence_percent = DEFAULT_CONFIDENCE_PERCENT,
                                   .fail_above = -1};
    struct operands files;
    TRY(options_parse(argc, argv, &usage,
                      (struct option_group[]){{specs, &options}, {reading_options, &shared}, {0}},
                      &files));
    TRY(settle(&options, &files));
    SCOPED(inputs) struct inputs inputs = {0};
    TRY(read_inputs(&inputs, &options, &shared));
    SCOPED(diff) struct diff diff = {0};
    TRY(compare(&inputs, &options.settings, &diff));

    if (options.svg)
        TRY(draw(&diff, &options));
    if (options.json)
        diff_print_json(&diff, options.most_rows);
    else if (!draws_to_standard_output(&options))
        diff_print_table(&diff, options.most_rows);
    if (options.fail_above >= 0 && report_growth(&diff, options.fail_above))
        *status = STATUS_FAILURE;
    vector_each (input, &inputs)
        TRY(reading_finish(&input->reading));
    return NULL;
}

COMMAND("diff", "compare two recordings, and tell changes from noise", run_diff);
