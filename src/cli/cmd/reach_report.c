#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/cmd/reach_subcommands.h"
#include "cli/reach_reading.h"
#include "elf/demangle.h"
#include "reach/module_report.h"

#include <inttypes.h>

struct settings {
    struct reach_reading reading;
    bool as_json, lists_functions, demangles;
    uint64_t source_limit;
};

#define SETTING(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
    {"json", 0, NULL, option_flag, SETTING(as_json), "write JSON"},
    {"functions", 0, NULL, option_flag, SETTING(lists_functions), "list each reached function"},
    {"limit", 0, "N", option_number, SETTING(source_limit),
     "source files to show for a module (default 20; 0 for all)"},
    {"no-demangle", 0, NULL, option_flag_off, SETTING(demangles), "keep symbols' own names"},
    {0},
};

struct report {
    const struct settings *settings;
    const struct coverage *coverage;
    FILE *out;
};

struct totals {
    uint64_t runs[REACH_FROM_RECORDING + 1];
    uint64_t samples, unplaced;
};

static struct totals totals_of(const struct coverage *coverage)
{
    struct totals totals = {0};
    vector_each (run, &coverage->runs) {
        totals.runs[run->source < ARRAY_COUNT(totals.runs) ? run->source : 0]++;
        totals.samples += run->samples;
        totals.unplaced += run->unplaced;
    }
    return totals;
}

static char *shown_name(const struct report *report, const struct module_report *summary,
                        const struct reach_function *function)
{
    const char *name = function_name(&summary->functions, function);
    char *readable = report->settings->demangles ? demangle(name) : NULL;
    return readable ? readable : string_copy(name);
}

static json_t *with_totals(json_t *object, const struct reach_totals *totals, bool is_known)
{
    const char *keys[] = {"functions", "reached_functions", "bytes", "reached_bytes"};
    uint64_t values[] = {totals->functions, totals->reached_functions, totals->bytes,
                         totals->reached_bytes};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        json_object_set_new(object, keys[i], is_known ? json_count(values[i]) : json_null());
    return object;
}

static json_t *functions_json(const struct report *report, const struct module_report *summary)
{
    json_t *list = json_array();
    vector_each (function, &summary->functions.sorted) {
        if (!function_is_reached(function))
            continue;
        OWNED_MEMORY char *name = shown_name(report, summary, function);
        OWNED_MEMORY char *address = string_format("0x%" PRIx64, function->address);
        json_array_append_new(list,
                              json_pack("{so ss so so}", "symbol", json_text(name), "address",
                                        address, "bytes", json_count(function->size), "file",
                                        json_text(module_report_source_of(summary, function))));
    }
    return list;
}

static json_t *module_json(const struct report *report, const struct module_report *summary)
{
    const struct reach_module *module = summary->module;
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(&module->identity.id, hex);
    bool has_build_id = module->identity.kind == REACH_ID_BUILD_ID;
    json_t *files = json_array(), *growth = json_array();
    vector_each (source, &summary->sources)
        json_array_append_new(files, with_totals(json_pack("{so}", "file", json_text(source->path)),
                                                 &source->totals, true));
    vector_each (step, &summary->growth)
        json_array_append_new(growth, json_pack("{so so so}", "runs", json_count(step->runs),
                                                "functions", json_count(step->functions), "bytes",
                                                json_count(step->bytes)));
    json_t *object = json_pack(
        "{so ss? ss? sb sb so so so}", "module",
        json_text(reach_module_path(report->coverage, module)), "build_id",
        has_build_id ? hex : NULL, "code_hash", has_build_id ? NULL : hex, "found",
        summary->binary != NULL, "stripped", summary->functions.is_stripped, "sampled_runs",
        json_count(module->sampled_runs.count), "exact_runs", json_count(module->exact_runs.count),
        "addresses", json_count(module->points.count));
    with_totals(object, &summary->totals, summary->binary);
    json_object_set_new(object, "files", files);
    json_object_set_new(object, "growth", growth);
    if (report->settings->lists_functions)
        json_object_set_new(object, "reached", functions_json(report, summary));
    return object;
}

static void print_totals(FILE *out, const struct reach_totals *totals, const char *label)
{
    OWNED_MEMORY char *clean = text_clean(label, TEXT_FOR_TERMINAL);
    fprintf(out, "  %8" PRIu64 " of %-8" PRIu64 " %10" PRIu64 " of %-10" PRIu64 " %5.1f%%  %s\n",
            totals->reached_functions, totals->functions, totals->reached_bytes, totals->bytes,
            totals->bytes ? 100.0 * totals->reached_bytes / totals->bytes : 0, clean);
}

static void print_sources(const struct report *report, const struct module_report *summary)
{
    uint64_t limit = report->settings->source_limit;
    size_t shown = limit ? MIN(limit, summary->sources.count) : summary->sources.count;
    for (size_t i = 0; i < shown; i++) {
        const struct source_totals *source = &summary->sources.items[i];
        print_totals(report->out, &source->totals,
                     *source->path ? source->path : "(no debug information)");
    }
    if (shown < summary->sources.count)
        fprintf(report->out, "  and %zu more source file%s (--limit 0 shows all)\n",
                summary->sources.count - shown, text_plural(summary->sources.count - shown));
}

static void print_growth(FILE *out, const struct module_report *summary)
{
    size_t count = summary->growth.count;
    if (count < 2)
        return;
    fprintf(out, "  Growth with the runs:\n  %8s %10s %12s\n", "runs", "functions", "bytes");
    for (size_t runs = 1;; runs = MIN(runs * 2, count)) {
        const struct growth_step *step = &summary->growth.items[runs - 1];
        fprintf(out, "  %8zu %10" PRIu64 " %12" PRIu64 "\n", runs, step->functions, step->bytes);
        if (runs == count)
            return;
    }
}

static void print_functions(const struct report *report, const struct module_report *summary)
{
    fprintf(report->out, "  Reached functions:\n  %16s %8s\n", "address", "bytes");
    vector_each (function, &summary->functions.sorted) {
        if (!function_is_reached(function))
            continue;
        OWNED_MEMORY char *name = shown_name(report, summary, function);
        OWNED_MEMORY char *clean = text_clean(name, TEXT_FOR_TERMINAL);
        fprintf(report->out, "  %16" PRIx64 " %8u  %s\n", function->address, function->size, clean);
    }
}

static void print_module(const struct report *report, const struct module_report *summary)
{
    const struct reach_module *module = summary->module;
    FILE *out = report->out;
    OWNED_MEMORY char *path =
        text_clean(reach_module_path(report->coverage, module), TEXT_FOR_TERMINAL);
    OWNED_MEMORY char *build = reach_describe_build(&module->identity);
    fprintf(out, "\n%s\n  %s; runs: %zu exact, %zu sampled\n", path, build,
            module->exact_runs.count, module->sampled_runs.count);
    if (!summary->binary) {
        fprintf(out, "  %zu addresses reached; this build was not found (see --binary, --symfs)\n",
                module->points.count);
        return;
    }
    fprintf(out, "  %20s %24s\n", "functions reached", "their bytes    ");
    print_totals(out, &summary->totals,
                 summary->functions.is_stripped ? "exported functions only: it is stripped"
                                                : "the whole module");
    print_sources(report, summary);
    if (summary->functions.unnamed_points)
        fprintf(out, "  Reached addresses in no known function: %zu\n",
                summary->functions.unnamed_points);
    print_growth(out, summary);
    if (report->settings->lists_functions)
        print_functions(report, summary);
}

static void print_heading(const struct report *report, const struct totals *totals)
{
    fprintf(report->out, "Runs: %" PRIu64 " exact, %" PRIu64 " sampled, %" PRIu64 " recorded\n",
            totals->runs[REACH_FROM_EXACT], totals->runs[REACH_FROM_LIBRARY],
            totals->runs[REACH_FROM_RECORDING]);
    if (totals->runs[REACH_FROM_EXACT] == report->coverage->runs.count) {
        fputs("Code that these runs did not reach may run in others, or may have been inlined.\n",
              report->out);
        return;
    }
    fprintf(report->out,
            "Samples: %" PRIu64 ", of which %" PRIu64 " in no known module\n"
            "Sampling misses code that runs briefly: its figures are lower bounds, and code that "
            "it\ndid not see may well have run.\n",
            totals->samples, totals->unplaced);
}

static int compare_modules(const void *left, const void *right)
{
    const struct reach_module *a = *(void *const *)left, *b = *(void *const *)right;
    int by_points = COMPARE(b->points.count, a->points.count);
    return by_points ? by_points : memcmp(&a->identity, &b->identity, sizeof a->identity);
}

static void write_report(const struct report *report, struct reach_reading *reading)
{
    const struct coverage *coverage = report->coverage;
    OWNED_VECTOR VECTOR(const struct reach_module *) modules = {0};
    vector_each (module, &coverage->modules)
        if (reach_reading_wants(reading, module) &&
            (module->points.count || reading->binary_paths.count))
            vector_push(&modules, module);
    vector_sort(&modules, compare_modules);

    struct totals totals = totals_of(coverage);
    json_t *list = report->settings->as_json ? json_array() : NULL;
    if (!list)
        print_heading(report, &totals);
    OWNED_MEMORY uint32_t *ranks = coverage_rank_runs(coverage);
    vector_each (module, &modules) {
        SCOPED(module_report)
        struct module_report summary =
            module_report_of(coverage, ranks, *module, reach_reading_binary(reading, *module));
        if (list)
            json_array_append_new(list, module_json(report, &summary));
        else
            print_module(report, &summary);
    }
    if (list)
        json_write_line(json_pack("{so so so so}", "runs", json_count(coverage->runs.count),
                                  "samples", json_count(totals.samples), "unplaced",
                                  json_count(totals.unplaced), "modules", list),
                        report->out);
}

static void settings_init(void *settings)
{
    *(struct settings *)settings = (struct settings){.demangles = true, .source_limit = 20};
}

static void settings_deinit(void *settings)
{
    reach_reading_deinit(&((struct settings *)settings)->reading);
}

static struct error *check_report(struct call *call)
{
    return reach_reading_check(&((struct settings *)call->settings)->reading, &call->operands);
}

static struct error *run_report(struct call *call)
{
    struct settings *settings = call->settings;
    struct reach_reading *reading = &settings->reading;
    TRY(reach_reading_load(reading));
    struct report report = {.settings = settings, .coverage = &reading->coverage};
    TRY(cli_open_output(reading->output, &report.out));
    write_report(&report, reading);
    return cli_close_output(report.out, reading->output);
}

const struct command reach_report_command = {
    .name = "report",
    .summary = "show what was reached, by module and source file",
    .synopsis = "reach report DUMP_OR_DIR... [OPTIONS]",
    .examples = {{"reach report runs", "by module and source file"},
                 {"reach report runs --binary ./app --functions", "the functions of one program"}},
    .groups = {{reach_reading_options, SETTING(reading)}, {options}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct settings),
    .init = settings_init,
    .deinit = settings_deinit,
    .check = check_report,
    .run = run_report,
};
