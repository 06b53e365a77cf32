#include "reach/module_report.h"

#include "base/sort.h"
#include "reach/sources.h"

static void count_function(struct reach_totals *totals, const struct reach_function *function)
{
    totals->functions++;
    totals->bytes += function->size;
    if (function_is_reached(function)) {
        totals->reached_functions++;
        totals->reached_bytes += function->size;
    }
}

static int compare_sources(const void *left, const void *right)
{
    const struct source_totals *a = left, *b = right;
    int by_bytes = COMPARE(b->totals.reached_bytes, a->totals.reached_bytes);
    return by_bytes ? by_bytes : strcmp(a->path, b->path);
}

static void totals_sources(struct module_report *summary)
{
    const struct functions *functions = &summary->functions;
    summary->function_sources =
        sources_of_functions(summary->binary, functions, &summary->source_paths);
    if (strings_count(&summary->source_paths) == 1)
        return;
    for (size_t i = 0; i < functions->sorted.count; i++) {
        struct source_totals *source = vector_at(&summary->sources, summary->function_sources[i]);
        source->path = strings_get(&summary->source_paths, summary->function_sources[i]);
        count_function(&source->totals, &functions->sorted.items[i]);
    }
    size_t kept = 0;
    vector_each (source, &summary->sources)
        if (source->totals.functions)
            summary->sources.items[kept++] = *source;
    summary->sources.count = kept;
    vector_sort(&summary->sources, compare_sources);
}

static void trace_growth(struct module_report *summary, const struct coverage *coverage,
                         const uint32_t *ranks)
{
    /* Until the sums are made, `runs` holds each run's place in time. */
    vector_each (run, &summary->module->sampled_runs)
        vector_push(&summary->growth, (struct growth_step){.runs = ranks[*run]});
    vector_each (run, &summary->module->exact_runs)
        vector_push(&summary->growth, (struct growth_step){.runs = ranks[*run]});
    sort_by_leading_key(summary->growth.items, summary->growth.count, sizeof(struct growth_step));
    vector_each (function, &summary->functions.sorted) {
        run_number first =
            coverage_earlier_run(coverage, function->sampled_run, function->called_run);
        if (!first)
            continue;
        size_t step = vector_rank(&summary->growth, runs, ranks[first]) - 1;
        summary->growth.items[step].functions++;
        summary->growth.items[step].bytes += function->size;
    }
    struct growth_step sum = {0};
    vector_each (step, &summary->growth) {
        sum = (struct growth_step){.runs = sum.runs + 1,
                                   .functions = sum.functions + step->functions,
                                   .bytes = sum.bytes + step->bytes};
        *step = sum;
    }
}

struct module_report module_report_of(const struct coverage *coverage, const uint32_t *ranks,
                                      const struct reach_module *module, struct binary *binary)
{
    struct module_report summary = {.module = module, .binary = binary};
    if (!binary)
        return summary;
    summary.functions = functions_of(binary);
    functions_apply_coverage(&summary.functions, coverage, module);
    vector_each (function, &summary.functions.sorted)
        count_function(&summary.totals, function);
    totals_sources(&summary);
    trace_growth(&summary, coverage, ranks);
    return summary;
}

const char *module_report_source_of(const struct module_report *summary,
                                    const struct reach_function *function)
{
    size_t index = function - summary->functions.sorted.items;
    return strings_get(&summary->source_paths, summary->function_sources[index]);
}

void module_report_deinit(struct module_report *summary)
{
    functions_deinit(&summary->functions);
    vector_free(&summary->sources);
    vector_free(&summary->growth);
    free(summary->function_sources);
    strings_deinit(&summary->source_paths);
}
