#include "base/text.h"
#include "cli/cli.h"
#include "cli/cmd/reach_subcommands.h"
#include "cli/reach_reading.h"
#include "reach/identity.h"
#include "reach/order.h"

struct settings {
    struct reach_reading reading;
    enum order_format format;
    const char *other_build;
};

static const char *const formats[] = {[ORDER_FOR_LLD] = "lld", [ORDER_FOR_GOLD] = "gold"};

static struct error *parse_format(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(formats), &index));
    *(enum order_format *)target = index;
    return NULL;
}

static const struct option_spec options[] = {
    {"format", 0, "lld|gold", parse_format, offsetof(struct settings, format),
     "symbols for lld (the default), or sections for gold", CHOICES(formats)},
    {"for", 0, "FILE", option_text, offsetof(struct settings, other_build),
     "use the names that the functions have in this other build"},
    {0},
};

/* Without --binary, users mean the program that they built, not a library or a wrapper's shell. */
static int likelihood_of(struct reach_reading *reading, const struct reach_module *module)
{
    const char *name = text_file_name(reach_module_path(&reading->coverage, module));
    bool is_library = text_ends_with(name, ".so") || strstr(name, ".so.") || name[0] == '[';
    struct binary *binary = reach_reading_binary(reading, module);
    bool is_stripped = binary && !binary->image->has_symtab;
    return 1 + 8 * !is_stripped + 4 * !is_library + 2 * (binary != NULL) +
           (module->exact_runs.count > 0);
}

static struct error *choose_module(struct reach_reading *reading, const struct reach_module **out)
{
    const struct coverage *coverage = &reading->coverage;
    const struct reach_module *rival = NULL;
    int best = 0;
    vector_each (module, &coverage->modules) {
        if (!module->points.count || !reach_reading_wants(reading, module))
            continue;
        int likelihood = likelihood_of(reading, module);
        if (likelihood == best)
            rival = module;
        if (likelihood > best) {
            best = likelihood;
            *out = module;
            rival = NULL;
        }
    }
    if (!best)
        return error_new("no code was reached in %s, so there is nothing to order",
                         reading->binary_paths.count ? reading->binary_paths.items[0] : "any run");
    if (rival)
        return error_usage("code was reached in both %s and %s; choose one with --binary",
                           reach_module_path(coverage, *out), reach_module_path(coverage, rival));
    vector_each (module, &coverage->modules) {
        if (module != *out && module->path == (*out)->path) {
            cli_say("runs of other builds of %s are left out", reach_module_path(coverage, module));
            break;
        }
    }
    return NULL;
}

static struct error *open_functions(struct reach_reading *reading, struct functions *out)
{
    const struct reach_module *module = NULL;
    TRY(choose_module(reading, &module));
    const char *path = reach_module_path(&reading->coverage, module);
    struct binary *binary = reach_reading_binary(reading, module);
    if (!binary) {
        OWNED_MEMORY char *build = reach_describe_build(&module->identity);
        return error_new("%s is missing or is another build; name the one with %s in --binary",
                         path, build);
    }
    *out = functions_of(binary);
    functions_apply_coverage(out, &reading->coverage, module);
    if (out->is_stripped)
        reach_warn_of_stripped(binary);
    if (!module->exact_runs.count)
        cli_say("%s was only sampled, which misses start-up code and knows no order of calls; "
                "'sonde reach record --exact' gives a far better file",
                path);
    return NULL;
}

static void settings_deinit(void *settings)
{
    reach_reading_deinit(&((struct settings *)settings)->reading);
}

static struct error *check_order(struct call *call)
{
    return reach_reading_check(&((struct settings *)call->settings)->reading, &call->operands);
}

static struct error *run_order(struct call *call)
{
    struct settings *settings = call->settings;
    struct reach_reading *reading = &settings->reading;
    TRY(reach_reading_load(reading));
    SCOPED(functions) struct functions functions = {0}, other_build = {0};
    TRY(open_functions(reading, &functions));
    OWNED(binary_store)
    struct binary_store *store = binary_store_create(&(struct binary_store_settings){0});
    if (settings->other_build) {
        struct binary *binary;
        TRY(reach_open_binary(store, settings->other_build, &binary));
        other_build = functions_of(binary);
        if (other_build.is_stripped)
            reach_warn_of_stripped(binary);
    }

    OWNED_MEMORY uint32_t *ranks = coverage_rank_runs(&reading->coverage);
    OWNED_VECTOR function_order order = order_functions(&functions, ranks);
    SCOPED(buffer) struct buffer text = {0};
    size_t written = order_write(&functions, &order, settings->other_build ? &other_build : NULL,
                                 settings->format, &text);
    if (!written)
        return error_new("no reached function has a name to order it by");
    if (written < order.count)
        cli_say("%zu of %zu reached functions are left out: %s", order.count - written, order.count,
                settings->other_build ? "the other build lacks them"
                                      : "an ordering file cannot hold their names");
    FILE *out;
    TRY(cli_open_output(reading->output, &out));
    fwrite(text.items, 1, text.count, out);
    return cli_close_output(out, reading->output);
}

const struct command reach_order_command = {
    .name = "order",
    .summary = "write an ordering file for the linker",
    .synopsis = "reach order DUMP_OR_DIR... [OPTIONS]",
    .examples = {{"reach order runs --format gold -o order", "for one linker"},
                 {"reach order runs --for new/app -o order", "for another build"}},
    .groups = {{reach_reading_options, offsetof(struct settings, reading)}, {options}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct settings),
    .deinit = settings_deinit,
    .check = check_order,
    .run = run_order,
};
