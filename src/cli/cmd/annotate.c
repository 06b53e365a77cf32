#include "base/clock.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/annotate_print.h"

#include <sys/stat.h>
#include <sys/utsname.h>

enum { USUAL_FUNCTIONS = 3 };

struct annotate_command {
    struct reading reading;
    const char *pattern;
    struct objdump_settings objdump;
    option_texts source_directories;
    uint64_t max_functions;
    bool shows_all, is_json;

    json_t *functions;
    size_t shown;
    struct error *failure; /* of the last function that could not be shown */
};

static void annotate_command_deinit(void *settings)
{
    struct annotate_command *command = settings;
    vector_free(&command->source_directories);
    json_decref(command->functions);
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
    {"stdio", 0, NULL, option_flag, AT(shows_all)},
    {"", 's', "SYMBOL", option_text_once, AT(pattern)},
    {"json", 0, NULL, option_flag, AT(is_json), "print one JSON object"},
    {0},
};

static void bound_by_file(uint64_t *wall_ns, const struct image *image)
{
    struct stat status;
    if (image && image->path && stat(image->path, &status) == 0)
        *wall_ns = MIN(*wall_ns, timespec_ns(status.st_mtim));
}

/* A binary that was copied or installed is younger than its build, and may be than the recording.
 */
static uint64_t built_wall_ns(const struct profile *profile, struct binary *binary)
{
    struct utsname system;
    const char *host = profile_property(profile, "host");
    uint64_t wall_ns = UINT64_MAX, start_ns = profile_number(profile, "start_ns", 0);
    /* A device's clock may never have been set. A recorded command may build what it runs. */
    if (host && uname(&system) == 0 && strcmp(host, system.nodename) == 0 &&
        profile_property(profile, "start_wall_ns") && profile_property(profile, "end_ns"))
        wall_ns = profile_number(profile, "start_wall_ns", 0) +
                  (profile_number(profile, "end_ns", 0) - start_ns);
    bound_by_file(&wall_ns, binary->image);
    bound_by_file(&wall_ns, binary->debug_image);
    return wall_ns;
}

static void warn_of_sources(const struct sources *sources)
{
    static const char *const reasons[] = {
        [SOURCE_OTHER_CHECKSUM] = "its checksum is not that of the version that was compiled",
        [SOURCE_OTHER_LAYOUT] = "its code is not where it was in the version that was compiled",
        [SOURCE_NEWER] = "it is newer than the build, which has no checksum of it",
    };
    fflush(stdout);
    if (sources->files.count && sources->files.items->state == SOURCE_MISSING)
        cli_say("%s is not here; --source-dir says where to look", strings_get(&sources->paths, 1));
    vector_each (file, &sources->files)
        if (reasons[file->state])
            cli_say("the text of %s is not shown: %s; --source-dir says where the right one is",
                    file->path, reasons[file->state]);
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
                              .directory_count = command->source_directories.count,
                              .built_wall_ns = built_wall_ns(profile, annotation.binary)};
    vector_each (instruction, &annotation.instructions)
        sources_add(&sources, profile_text(profile, instruction->location.file), annotation.dwarf,
                    instruction->address);
    struct annotated_function function = {
        .annotator = annotator, .hot = hot, .annotation = &annotation, .sources = &sources};
    if (command->is_json)
        json_array_append_new(command->functions, annotate_json(&function));
    else
        annotate_print(&function, command->shows_all);
    warn_of_sources(&sources);
    command->shown++;
    return NULL;
}

static void show_matches(struct annotate_command *command, const struct annotator *annotator)
{
    OWNED_VECTOR hot_functions found = annotator_find(annotator, command->pattern);
    size_t count = MIN(found.count, command->max_functions);
    for (size_t i = 0; i < count; i++) {
        struct error *error = show(command, annotator, &found.items[i]);
        if (error && command->failure)
            cli_say("%s", command->failure->message);
        if (error) {
            error_destroy(command->failure);
            command->failure = error;
        }
    }
    if (command->pattern && found.count > count)
        cli_say("showing %zu of the %zu functions that match; --limit shows more", count,
                found.count);
}

static struct error *run_annotate(struct call *call)
{
    struct annotate_command *command = call->settings;
    struct reading *reading = &command->reading;
    command->functions = json_array();
    command->pattern = call->operands.items[0] ?: command->pattern;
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
                                                  .objdump = command->objdump});
    if (command->is_json && command->shown)
        json_write_line(json_pack("{sO}", "functions", command->functions), stdout);
    TRY(reading_finish(reading));
    if (command->failure && command->shown)
        cli_say("%s", command->failure->message);
    if (command->shown)
        return NULL;
    return command->failure
               ? MOVE(command->failure)
               : error_new("no function with samples matches '%s'; 'sonde report' lists them",
                           command->pattern ?: "*");
}

COMMAND({
    .name = "annotate",
    .summary = "show a function's source and instructions with their samples",
    .synopsis = "annotate [OPTIONS] [SYMBOL]",
    .examples = {{"annotate", "the hottest function in sonde.data"},
                 {"annotate parse_header old.data", "one function of another recording"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = 1,
    .settings_size = sizeof(struct annotate_command),
    .deinit = annotate_command_deinit,
    .run = run_annotate,
});
