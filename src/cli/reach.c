#include "cli/reach.h"

#include "base/file.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "reach/dump.h"
#include "reach/identity.h"
#include "reach/inputs.h"

#include <fcntl.h>

#define READING(field) offsetof(struct reach_reading, field)

static const struct option_spec reading_options[] = {
    {"input", 'i', "FILE", option_text_each, READING(input_paths), "one more dump or recording"},
    {"binary", 0, "FILE", option_text_each, READING(binary_paths),
     "only this build, with its symbols; may be repeated"},
    {"symfs", 0, "DIR", option_text, READING(symfs), "look for binaries below this root"},
    {"output", 'o', "FILE", option_text, READING(output), "write here"},
    {0},
};

char *reach_describe_build(const struct reach_identity *identity)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(&identity->id, hex);
    return string_format("%s %s", identity->kind == REACH_ID_BUILD_ID ? "build id" : "code hash",
                         hex);
}

void reach_warn_of_stripped(const struct binary *binary)
{
    cli_say("%s is stripped, so only the functions that it exports are known; use a build with "
            "symbols",
            binary->path);
}

static void warn_of_input(const struct error *error)
{
    cli_say("left out: %s", error->message);
}

static struct error *match_binary(struct reach_reading *reading, const char *path)
{
    struct binary *binary;
    TRY(reach_open_binary(reading->named, path, &binary));
    const struct reach_module *namesake = NULL;
    bool is_matched = false;
    vector_each (module, &reading->coverage.modules) {
        const char *name = text_file_name(reach_module_path(&reading->coverage, module));
        if (reach_identity_fits(&module->identity, binary)) {
            reading->named_by_module[module - reading->coverage.modules.items] = binary;
            is_matched = true;
        } else if (strcmp(name, text_file_name(binary->path)) == 0) {
            namesake = module;
        }
    }
    if (is_matched)
        return NULL;
    struct reach_identity identity = reach_identity_of(binary->image);
    OWNED_MEMORY char *own = reach_describe_build(&identity);
    if (!namesake)
        return error_new("no run had %s (%s)", path, own);
    OWNED_MEMORY char *recorded = reach_describe_build(&namesake->identity);
    return error_new("%s is another build: it has %s, and the one that ran had %s", path, own,
                     recorded);
}

struct error *reach_reading_init(struct reach_reading *reading, int argc, char **argv,
                                 const char *synopsis, struct option_group own)
{
    struct operands operands;
    TRY(options_parse(argc, argv, &(struct usage){synopsis, .most_operands = -1},
                      (struct option_group[]){{reading_options, reading}, own, {0}}, &operands));
    for (int i = 0; i < operands.count; i++)
        vector_push(&reading->input_paths, operands.items[i]);
    if (!reading->input_paths.count)
        return error_usage("name a dump, a recording or a directory of them");
    reading->found = binary_store_create(&(struct binary_store_settings){.symfs = reading->symfs});
    struct reach_inputs inputs = {&reading->coverage, reading->found, reading->symfs,
                                  warn_of_input};
    vector_each (path, &reading->input_paths)
        TRY(reach_inputs_add(&inputs, *path));
    if (!reading->coverage.runs.count)
        return error_new("no dump or recording with a run in it was found in %s",
                         reading->input_paths.count > 1 ? "the inputs"
                                                        : reading->input_paths.items[0]);
    if (!reading->binary_paths.count)
        return NULL;
    reading->named = binary_store_create(&(struct binary_store_settings){0});
    reading->named_by_module = memory_new(reading->coverage.modules.count + 1, sizeof(void *));
    vector_each (path, &reading->binary_paths)
        TRY(match_binary(reading, *path));
    return NULL;
}

bool reach_reading_wants(const struct reach_reading *reading, const struct reach_module *module)
{
    return !reading->named_by_module ||
           reading->named_by_module[module - reading->coverage.modules.items];
}

struct binary *reach_reading_binary(struct reach_reading *reading,
                                    const struct reach_module *module)
{
    if (reading->named_by_module)
        return reading->named_by_module[module - reading->coverage.modules.items];
    return reach_identity_find(&module->identity, reach_module_path(&reading->coverage, module),
                               reading->found);
}

void reach_reading_deinit(struct reach_reading *reading)
{
    vector_free(&reading->input_paths);
    vector_free(&reading->binary_paths);
    coverage_deinit(&reading->coverage);
    binary_store_destroy(reading->found);
    binary_store_destroy(reading->named);
    free(reading->named_by_module);
}

static void mention_other_builds(const struct reach_reading *reading)
{
    SCOPED(map) struct map builds_by_path = {0};
    vector_each (module, &reading->coverage.modules) {
        if (!reach_reading_wants(reading, module))
            continue;
        uint64_t builds = map_get(&builds_by_path, module->path) + 1;
        map_set(&builds_by_path, module->path, builds);
        if (builds == 2)
            cli_say("the runs had different builds of %s, which are kept apart",
                    reach_module_path(&reading->coverage, module));
    }
}

static const char default_merged[] = "merged" REACH_SUFFIX;

/* A dump may grow, as when new runs are merged into it. It may never lose anything. */
static bool extends_dump(const char *path, struct span dump)
{
    struct stat status;
    SCOPED(buffer) struct buffer file = {0};
    SCOPED(coverage) struct coverage earlier = {0}, merged = {0};
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           !error_discard(file_read(path, &file)) && dump_has_magic(buffer_span(&file)) &&
           !error_discard(dump_read(buffer_span(&file), &earlier)) &&
           !error_discard(dump_read(dump, &merged)) && coverage_includes(&merged, &earlier);
}

static struct error *save_merged(const char *path, struct span dump)
{
    if (extends_dump(path, dump))
        return result_file_save(path, RESULT_SUPERSEDE, dump);
    OWNED_FD int earlier =
        path == default_merged ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file_kind_of_fd(earlier) != FILE_REACH_DUMP)
        return result_file_save(path, RESULT_REPLACE, dump);

    /* The user chose no name, so there is no slip to point out: both dumps are kept. */
    SCOPED(result_file) struct result_file file = {0};
    TRY(result_file_init(&file, path, RESULT_SUPERSEDE));
    if (!fd_write_all(file.fd, dump))
        return error_errno("cannot write %s", path);
    OWNED_MEMORY char *kept = rename_to_numbered(path, path);
    if (!kept)
        return error_errno("cannot keep the earlier %s", path);
    cli_say("the earlier %s is now %s", path, kept);
    return result_file_commit(&file);
}

static struct error *reach_merge(int argc, char **argv, int *status)
{
    (void)status;
    SCOPED(reach_reading) struct reach_reading reading = {.output = default_merged};
    TRY(reach_reading_init(&reading, argc, argv, "reach merge DUMP_OR_DIR... [OPTIONS]",
                           (struct option_group){0}));
    const struct coverage *coverage = &reading.coverage;
    OWNED_MEMORY bool *wanted = memory_new(coverage->modules.count + 1, sizeof(bool));
    for (size_t i = 0; i < coverage->modules.count; i++)
        wanted[i] = reach_reading_wants(&reading, &coverage->modules.items[i]);
    SCOPED(buffer) struct buffer dump = {0};
    dump_write(coverage, wanted, &dump);
    mention_other_builds(&reading);
    if (strcmp(reading.output, "-") == 0) {
        fwrite(dump.items, 1, dump.count, stdout);
        return NULL;
    }
    TRY(save_merged(reading.output, buffer_span(&dump)));
    cli_say("read %zu run%s, and wrote %s", coverage->runs.count, text_plural(coverage->runs.count),
            reading.output);
    return NULL;
}

static const struct command subcommands[] = {
    {"record", "run a command, and note which of its code runs", reach_record},
    {"merge", "join dumps and recordings into one dump", reach_merge},
    {"report", "show what was reached, by module and source file", reach_report},
    {"order", "write an ordering file for the linker", reach_order},
};

static struct error *run(int argc, char **argv, int *status)
{
    options_name_subcommands(subcommands, ARRAY_COUNT(subcommands));
    if (argc < 2)
        return error_usage("name one of record, merge, report and order; see 'sonde reach --help'");
    for (size_t i = 0; i < ARRAY_COUNT(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) != 0)
            continue;
        OWNED_MEMORY char *name = string_format("reach %s", argv[1]);
        argv[1] = name; /* The option parser names the command by it. */
        return subcommands[i].run(argc - 1, argv + 1, status);
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0)
        return error_usage("'%s' is not one of record, merge, report and order", argv[1]);
    puts("Usage: sonde reach COMMAND [OPTIONS]\n");
    for (size_t i = 0; i < ARRAY_COUNT(subcommands); i++)
        printf("  %-9s %s\n", subcommands[i].name, subcommands[i].summary);
    puts("\n'sonde reach COMMAND --help' lists a command's options.");
    return NULL;
}

COMMAND("reach", "find which code runs, and write order files", run);
