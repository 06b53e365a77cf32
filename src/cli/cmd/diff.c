#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/diff_print.h"
#include "export/flame.h"
#include "export/svg.h"
#include "import/folded_text.h"

#include <inttypes.h>
#include <sys/stat.h>

#define DEFAULT_NOISE_PERCENT 4
#define DEFAULT_CONFIDENCE_PERCENT 95

enum { TERMINAL_ROWS = 30 };

struct diff_options {
    struct reading shared; /* only for its options, which every input takes */
    option_texts files[DIFF_SIDES];
    option_texts pair; /* BEFORE and AFTER, from -i and then from the operands */
    struct diff_settings settings;
    double noise_percent, confidence_percent;
    struct gate_limits limits;
    uint64_t max_rows;
    const char *svg;
    bool json, shows_all;
};

/** One recording. Its reading borrows the filters of the command line's. */
struct input {
    const char *path;
    enum diff_side side;
    struct reading reading;
    struct run_log runs;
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
    {"absolute", 0, NULL, option_flag, AT(settings.is_absolute),
     "take all inputs for the same work, and show costs in their unit"},
    {"children", 0, NULL, option_flag, AT(settings.by_total),
     "compare each function's total, not its self"},
    {"fail-above", 0, "PERCENT", parse_growth, AT(limits.function),
     "exit 1 if a function grew by more than this part of the whole cost",
     .section = SECTION_VERDICT},
    {"fail-total-above", 0, "PERCENT", parse_growth, AT(limits.whole),
     "exit 1 if the whole cost grew by more than this"},
    {"noise", 0, "PERCENT", option_percent, AT(noise_percent),
     "how much a function varies from run to run, at least (4, or as measured)"},
    {"confidence", 0, "PERCENT", option_percent, AT(confidence_percent),
     "that all intervals hold at once (95)"},
    {"svg", 0, "FILE", option_text, AT(svg), "also write a differential flame graph",
     .section = SECTION_OPTIONS},
    {"limit", 0, "ROWS", option_positive, AT(max_rows),
     "show so many rows (30 on a terminal, else all)"},
    {"all", 0, NULL, option_flag, AT(shows_all), "show every row, on a terminal too"},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static void diff_options_init(void *settings)
{
    *(struct diff_options *)settings =
        (struct diff_options){.noise_percent = -1,
                              .confidence_percent = DEFAULT_CONFIDENCE_PERCENT,
                              .limits = {.function = GATE_NO_LIMIT, .whole = GATE_NO_LIMIT}};
}

static void diff_options_deinit(void *settings)
{
    struct diff_options *options = settings;
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        vector_free(&options->files[side]);
    vector_free(&options->pair);
    reading_deinit(&options->shared);
}

static bool draws_to_standard_output(const struct diff_options *options)
{
    return options->svg && strcmp(options->svg, "-") == 0;
}

static struct error *check_diff(struct call *call)
{
    struct diff_options *options = call->settings;
    for (char **path = call->operands.items; *path; path++)
        vector_push(&options->pair, *path);
    for (size_t side = 0; side < MIN(options->pair.count, DIFF_SIDES); side++)
        vector_push(&options->files[side], options->pair.items[side]);
    if ((options->pair.count && options->pair.count != DIFF_SIDES) ||
        !options->files[DIFF_BEFORE].count || !options->files[DIFF_AFTER].count)
        return error_usage("name two recordings: sonde diff BEFORE AFTER");
    if (options->confidence_percent < 50 || options->confidence_percent >= 100)
        return error_usage("--confidence must be at least 50, and below 100");
    if (options->json && draws_to_standard_output(options))
        return error_usage("--json and --svg cannot both go to standard output");
    options->settings.is_noise_given = options->noise_percent >= 0;
    options->settings.noise =
        (options->settings.is_noise_given ? options->noise_percent : DEFAULT_NOISE_PERCENT) / 100;
    options->settings.confidence = options->confidence_percent / 100;
    options->settings.min_width = options->svg ? FLAME_MIN_WIDTH : 0;
    if (!options->max_rows && !options->json && !options->shows_all && isatty(STDOUT_FILENO))
        options->max_rows = TERMINAL_ROWS;
    return NULL;
}

static void inputs_deinit(struct inputs *inputs)
{
    vector_each (input, inputs) {
        measures_deinit(&input->measures);
        run_log_deinit(&input->runs);
        input->reading.filter_settings = (struct filter_settings){0};
        input->reading.fleet_filter = (struct fleet_filter){0};
        reading_deinit(&input->reading);
    }
    free(inputs->items);
}

static void prepare_input(struct input *input, const struct reading *shared)
{
    struct reading *reading = &input->reading;
    reading->name_settings = shared->name_settings;
    reading->name_settings.no_lines = reading->name_settings.compares_builds = true;
    vector_each (path, &shared->marker_files)
        vector_push(&reading->marker_files, *path);
    reading->filter_settings = shared->filter_settings;
    reading->fleet_filter = shared->fleet_filter;
    reading->shows_interpreters = shared->shows_interpreters;
    vector_push(&reading->inputs, input->path);
    reading_init(reading, NULL);
}

static struct error *read_input(struct input *input)
{
    struct reading *reading = &input->reading;
    input->runs.log.by_event.profile = &reading->profile;
    struct sink sink = run_log_sink(&input->runs);
    TRY(reading_run(reading, &sink));
    input->measures = tally_measures(&input->runs.log.by_event, reading_joins_time(reading));
    if (input->measures.count)
        return NULL;
    TRY(reading_damage(reading));
    return error_new("%s has no samples%s", input->path,
                     reading->unfiltered_samples ? " that match the filters" : "");
}

static bool is_same_recording(const char *path, const char *other_path)
{
    if (strcmp(path, other_path) == 0)
        return true;
    struct stat status, other_status;
    if (strcmp(path, "-") == 0 || strcmp(other_path, "-") == 0 || stat(path, &status) < 0 ||
        stat(other_path, &other_status) < 0)
        return false;
    if (status.st_dev == other_status.st_dev && status.st_ino == other_status.st_ino)
        return true;
    SCOPED(mapped_file) struct mapped_file file = {0}, other = {0};
    /* Two runs can give equal folded stacks, but never equal times. */
    return S_ISREG(status.st_mode) && S_ISREG(other_status.st_mode) &&
           status.st_size == other_status.st_size &&
           !error_discard(mapped_file_open(&file, path)) &&
           !error_discard(mapped_file_open(&other, other_path)) &&
           file.span.size == other.span.size &&
           span_starts_with(file.span, (const char *)other.span.bytes, other.span.size) &&
           !folded_text_recognise(file.span);
}

/* Taken for two runs, one would show no spread, and so make any change significant. */
static bool repeats_earlier(const option_texts *paths, const char *const *path)
{
    for (const char *const *earlier = paths->items; earlier < path; earlier++) {
        if (is_same_recording(*path, *earlier)) {
            cli_say("left out %s, which is the same recording as %s", *path, *earlier);
            return true;
        }
    }
    return false;
}

static struct error *read_inputs(struct inputs *inputs, const struct diff_options *options)
{
    inputs->items = memory_new(options->files[DIFF_BEFORE].count + options->files[DIFF_AFTER].count,
                               sizeof *inputs->items);
    OWNED_VECTOR VECTOR(struct reading *) readings = {0};
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        vector_each (path, &options->files[side]) {
            if (repeats_earlier(&options->files[side], path))
                continue;
            struct input *input = &inputs->items[inputs->count++];
            *input = (struct input){.path = *path, .side = side};
            prepare_input(input, &options->shared);
            vector_push(&readings, &input->reading);
        }
    }
    TRY(cli_check_output(options->svg));
    TRY(reading_load_alike(readings.items, readings.count));
    vector_each (input, inputs)
        TRY(read_input(input));
    return NULL;
}

static const struct measure *measure_like(const struct input *input, const struct measure *other)
{
    vector_each (measure, &input->measures)
        if (measure_equals(measure, other))
            return measure;
    return NULL;
}

/* The first event that every input has, or NULL. */
static const struct measure *common_event(const struct inputs *inputs)
{
    vector_each (measure, &inputs->items[0].measures) {
        size_t having = 0;
        vector_each (input, inputs)
            having += measure_like(input, measure) != NULL;
        if (having == inputs->count)
            return measure;
    }
    return NULL;
}

static void say_doubts(const struct diff_runs *runs, const struct diff *diff)
{
    if (runs->problem || runs->scale != SCALE_RUN)
        return;
    const struct change_estimate *whole = &diff->whole.estimate;
    if (runs->exit_status)
        cli_say("the command exited with status %" PRIu64 " on both sides", runs->exit_status);
    else if (!runs->has_exit_statuses && whole->is_significant && whole->after < whole->before / 2)
        cli_say("the cost fell by over half, and the inputs do not say whether the command failed");
}

static bool is_narrowed(const struct reading *reading)
{
    const struct filter_settings *filters = &reading->filter_settings;
    return reading->summary.samples < reading->unfiltered_samples &&
           (filters->comms.count || filters->modules.count || filters->symbols.count ||
            filters->pids.count || filters->tids.count || filters->cpus.count ||
            filters->shape.excluded.count || filters->shape.modules.count ||
            time_filter_is_set(&filters->times));
}

/* Cycles and a clock can be compared in proportion, as when one side ran in a virtual machine. */
static struct error *compare(const struct inputs *inputs, const struct diff_settings *settings,
                             struct diff *diff)
{
    const struct measure *event = common_event(inputs);
    OWNED_VECTOR VECTOR(struct diff_input) compared = {0};
    bool has_choice = false;
    vector_each (input, inputs) {
        const struct measure *measure = event ? measure_like(input, event) : input->measures.items;
        vector_push(&compared,
                    (struct diff_input){.path = input->path,
                                        .side = input->side,
                                        .runs = &input->runs,
                                        .names = input->reading.names,
                                        .measure = measure,
                                        .is_narrowed = is_narrowed(&input->reading),
                                        .unfiltered_samples = input->reading.unfiltered_samples,
                                        .is_time_range = time_filter_is_set(
                                            &input->reading.filter_settings.times)});
        has_choice |= input->measures.count > 1;
        if (measure_equals(measure, compared.items[0].measure))
            continue;
        OWNED_MEMORY char *mismatch = string_format(
            "%s has %s, but %s has %s%s", inputs->items[0].path, compared.items[0].measure->name,
            input->path, measure->name,
            measure->unit == compared.items[0].measure->unit ? "" : " in another unit");
        if (settings->is_absolute)
            return error_new("%s: their costs cannot be compared", mismatch);
        cli_say("%s: shares can differ for that reason alone", mismatch);
    }
    if (event && has_choice)
        cli_say("comparing %s; choose another with --event", event->name);
    SCOPED(diff_runs) struct diff_runs runs;
    diff_runs_init(&runs, compared.items, compared.count, settings->is_absolute);
    diff_init(diff, &runs, settings);
    say_doubts(&runs, diff);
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

static void say_verdict(const struct gate *gate)
{
    fflush(stdout);
    vector_each (finding, &gate->findings)
        cli_say("%s", *finding);
    if (gate->verdict == GATE_COULD_NOT_COMPARE)
        cli_say("could not compare: %s", gate->reason);
    if (gate->verdict == GATE_PASSED && gate->caveat)
        cli_say("%s", gate->caveat);
}

/* All that can fail before the results are printed. */
static struct error *prepare(struct inputs *inputs, const struct diff_options *options,
                             struct diff *diff)
{
    TRY(read_inputs(inputs, options));
    TRY(compare(inputs, &options->settings, diff));
    return options->svg ? draw(diff, options) : NULL;
}

static struct error *run_diff(struct call *call)
{
    const struct diff_options *options = call->settings;
    SCOPED(inputs) struct inputs inputs = {0};
    SCOPED(diff) struct diff diff = {0};
    struct error *error = prepare(&inputs, options, &diff);
    if (error && options->json && error->status != STATUS_USAGE)
        diff_print_json_failure(error->message);
    TRY(error);

    SCOPED(gate) struct gate gate;
    gate_init(&gate, &diff, options->limits);
    if (options->json)
        diff_print_json(&diff, &gate, options->max_rows);
    else if (!draws_to_standard_output(options))
        diff_print_table(&diff, &gate, options->max_rows, options->shared.name_settings.full_names);
    if (gate_has_limit(options->limits)) {
        say_verdict(&gate);
        call->status = gate.verdict == GATE_PASSED ? 0 : STATUS_FAILURE;
    }
    vector_each (input, &inputs)
        if (reading_say_how_to_name(&input->reading))
            break;
    vector_each (input, &inputs)
        TRY(reading_finish(&input->reading));
    return NULL;
}

COMMAND({
    .name = "diff",
    .summary = "compare two recordings, and tell changes from noise",
    .synopsis = "diff [OPTIONS] BEFORE AFTER",
    .examples = {{"diff before.data after.data", "what changed"},
                 {"diff before.data after.data --fail-above 2", "as a gate in CI"}},
    .groups = {{specs}, {reading_options, AT(shared)}},
    .max_operands = DIFF_SIDES,
    .settings_size = sizeof(struct diff_options),
    .init = diff_options_init,
    .deinit = diff_options_deinit,
    .check = check_diff,
    .run = run_diff,
});
