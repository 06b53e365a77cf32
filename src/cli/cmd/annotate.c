#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/annotate_print.h"
#include "report/annotation_sources.h"
#include "report/near_miss.h"
#include "report/remedy.h"

#include <fcntl.h>

enum { USUAL_FUNCTIONS = 3 };

struct annotate_command {
    struct reading reading;
    const char *pattern;
    struct objdump_settings objdump;
    option_texts source_directories;
    uint64_t max_functions;
    bool shows_all, is_json, looks_inside;

    json_t *functions;
    size_t shown;
    bool has_said_no_lines;
    struct strings said;   /* warnings and remedies, each of which is given once */
    struct error *failure; /* of the last function that could not be shown */
};

static void annotate_command_deinit(void *settings)
{
    struct annotate_command *command = settings;
    vector_free(&command->source_directories);
    json_decref(command->functions);
    strings_deinit(&command->said);
    error_destroy(command->failure);
    reading_deinit(&command->reading);
}

#define AT(field) offsetof(struct annotate_command, field)

static const struct option_spec specs[] = {
    {"objdump", 0, "PROGRAM", option_text, AT(objdump.program), "the disassembler to run"},
    {"disassembler-style", 'M', "STYLE", option_text, AT(objdump.style), "such as intel"},
    {"source-dir", 0, "DIR", option_text_each, AT(source_directories),
     "look for sources under DIR"},
    {"limit", 0, "N", option_positive, AT(max_functions), "show so many matching functions (3)"},
    {"all", 0, NULL, option_flag, AT(shows_all), "show all instructions of a long function"},
    {"inside", 0, NULL, option_flag, AT(looks_inside),
     "charge inlined code to its own lines, not to the line that calls it"},
    {"stdio", 0, NULL, option_flag, AT(shows_all)},
    {"", 's', "SYMBOL", option_text_once, AT(pattern)},
    {"json", 0, NULL, option_flag, AT(is_json), "print one JSON object"},
    {0},
};

static bool is_new(struct strings *said, const char *text)
{
    size_t said_before = strings_count(said);
    return strings_intern(said, text) >= said_before;
}

/* A message ends in its remedy. */
static void drop_known_remedy(struct strings *said, char *message)
{
    char *remedy = strrchr(message, ';');
    if (remedy && !is_new(said, remedy))
        *remedy = 0;
}

/* Takes ownership of @p message. */
static void warn(struct strings *said, char *message)
{
    if (is_new(said, message)) {
        drop_known_remedy(said, message);
        cli_say("%s", message);
    }
    free(message);
}

static void warn_of_sources(const struct sources *sources, struct strings *said)
{
    fflush(stdout);
    if (sources->files.count && sources->files.items->state == SOURCE_MISSING)
        warn(said, string_format(sources->directory_count
                                     ? "%s is not here, nor under --source-dir"
                                     : "%s is not here; --source-dir says where to look",
                                 strings_get(&sources->paths, 1)));
    vector_each (file, &sources->files)
        if (file->state != SOURCE_MISSING && file->state != SOURCE_FINE)
            warn(said,
                 string_format(
                     "the text of %s is not shown: %s; --source-dir says where the right one is",
                     file->path, source_state_meaning(file->state)));
}

static struct error *show(struct annotate_command *command, const struct annotator *annotator,
                          const struct hot_function *hot)
{
    const struct profile *profile = annotator->tally->profile;
    const char *label = names_label(annotator->names, hot->routine);
    SCOPED(annotation) struct annotation annotation = {0};
    TRY(error_wrap(annotation_init(&annotation, annotator, hot->key), "cannot annotate %s", label));
    if (hot->only_inlines_it)
        cli_say("%s is inlined into %s", command->pattern, label);
    SCOPED(sources)
    struct sources sources = {.directories = command->source_directories.items,
                              .directory_count = command->source_directories.count};
    annotation_find_sources(&annotation, profile, &sources);
    struct annotated_function function = {.annotator = annotator,
                                          .hot = hot,
                                          .annotation = &annotation,
                                          .sources = &sources,
                                          .has_full_names =
                                              command->reading.name_settings.full_names};
    if (command->is_json)
        json_array_append_new(command->functions, annotate_json(&function));
    else
        annotate_print(&function, command->shows_all, stdout);
    warn_of_sources(&sources, &command->said);
    if (annotation.binary && !annotation.lines.count && !command->has_said_no_lines) {
        cli_say("%s has no source lines: %s", label, remedy_for_lines());
        command->has_said_no_lines = true;
    }
    command->shown++;
    return NULL;
}

static void show_matches(struct annotate_command *command, const struct annotator *annotator)
{
    OWNED_VECTOR hot_functions found = annotator_find(annotator);
    size_t count = MIN(found.count, command->max_functions);
    for (size_t i = 0; i < count; i++) {
        struct error *error = show(command, annotator, &found.items[i]);
        if (error && command->failure)
            cli_say("%s", command->failure->message);
        if (error) {
            drop_known_remedy(&command->said, error->message);
            error_destroy(command->failure);
            command->failure = error;
        }
    }
    if (command->pattern && found.count > count)
        cli_say("showing %zu of the %zu functions that match; --limit shows more", count,
                found.count);
}

/* A function may have the name of its program, which lies here too. */
static bool is_recording(const char *operand)
{
    struct stat status;
    if (stat(operand, &status) < 0 || !S_ISREG(status.st_mode))
        return strcmp(operand, "-") == 0 || text_ends_with(operand, ".data");
    OWNED_FD int fd = open(operand, O_RDONLY | O_CLOEXEC);
    enum file_kind kind = file_kind_of_fd(fd);
    return kind == FILE_RECORDING || kind == FILE_PERF_RECORDING ||
           text_ends_with(operand, ".data");
}

static struct error *check_annotate(struct call *call)
{
    struct annotate_command *command = call->settings;
    const char *symbol = NULL;
    for (char **operand = call->operands.items; *operand; operand++) {
        if (is_recording(*operand))
            vector_push(&command->reading.inputs, *operand);
        else if (symbol)
            return error_usage("neither '%s' nor '%s' is a recording: name one function", symbol,
                               *operand);
        else
            symbol = *operand;
    }
    command->pattern = symbol ?: command->pattern;
    return NULL;
}

static struct error *run_annotate(struct call *call)
{
    struct annotate_command *command = call->settings;
    struct reading *reading = &command->reading;
    command->functions = json_array();
    reading->name_settings.is_for_people = !command->is_json;
    /* To perf, --symbol names the function to show. As a filter it would show one of its callees.
     */
    pattern_list *symbols = &reading->filter_settings.symbols;
    if (!command->pattern && symbols->count == 1)
        command->pattern = symbols->items[--symbols->count];
    command->max_functions = command->max_functions ?: command->pattern ? USUAL_FUNCTIONS : 1;
    command->objdump.no_demangle = reading->name_settings.no_demangle;
    reading->keeps_addresses = true;
    reading_init(reading, NULL);

    SCOPED(tally) struct tally tally = {.profile = &reading->profile};
    struct sink sink = tally_sink(&tally);
    TRY(reading_run(reading, &sink));
    SCOPED(measures)
    struct measures measures = tally_measures(&tally, reading_joins_time(reading));
    vector_each (measure, &measures)
        show_matches(command, &(struct annotator){.tally = &tally,
                                                  .measure = measure,
                                                  .names = reading->names,
                                                  .objdump = command->objdump,
                                                  .pattern = command->pattern,
                                                  .looks_inside = command->looks_inside});
    if (command->is_json && command->shown)
        json_write_line(json_pack("{sO}", "functions", command->functions), stdout);
    TRY(reading_finish(reading));
    if (command->failure && command->shown)
        cli_say("%s", command->failure->message);
    if (command->shown)
        return NULL;
    if (command->failure)
        return MOVE(command->failure);
    if (!command->pattern || !reading->summary.samples)
        return error_new("there is no function to annotate");
    OWNED_MEMORY char *hint = near_miss_of_function(command->pattern, reading->names);
    return error_new("no function with samples matches '%s'%s", command->pattern,
                     *hint ? hint : "; 'sonde report' lists them");
}

COMMAND({
    .name = "annotate",
    .summary = "show a function's source and instructions with their samples",
    .synopsis = "annotate [OPTIONS] [SYMBOL] [FILE]",
    .examples = {{"annotate", "the hottest function in sonde.data"},
                 {"annotate parse_header old.data", "one function of another recording"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = 2,
    .settings_size = sizeof(struct annotate_command),
    .deinit = annotate_command_deinit,
    .check = check_annotate,
    .run = run_annotate,
});
