#include "cli/reach_reading.h"

#include "base/text.h"
#include "cli/cli.h"
#include "reach/identity.h"
#include "reach/inputs.h"

#define READING(field) offsetof(struct reach_reading, field)

const struct option_spec reach_reading_options[] = {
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

struct error *reach_reading_check(struct reach_reading *reading, const struct operands *operands)
{
    for (char **path = operands->items; *path; path++)
        vector_push(&reading->input_paths, *path);
    if (!reading->input_paths.count)
        return error_usage("name a dump, a recording or a directory of them");
    return NULL;
}

struct error *reach_reading_load(struct reach_reading *reading)
{
    reading->found = binary_store_create(&(struct binary_store_settings){.symfs = reading->symfs});
    struct reach_inputs inputs = {.coverage = &reading->coverage,
                                  .store = reading->found,
                                  .symfs = reading->symfs,
                                  .warn = warn_of_input};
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
