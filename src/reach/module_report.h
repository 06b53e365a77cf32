/* How much of one module was reached: in all, by source file, and run by run. */
#pragma once

#include "reach/functions.h"

struct reach_totals {
    uint64_t functions, bytes;
    uint64_t reached_functions, reached_bytes; /* a reached function counts whole */
};

struct source_totals {
    const char *path; /* "" for functions without debug information */
    struct reach_totals totals;
};

/** What the first `runs` runs of a module reached together. */
struct growth_step {
    uint64_t runs, functions, bytes;
};

struct module_report {
    const struct reach_module *module;
    struct binary *binary; /* NULL where that build was not found: the rest is then empty */
    struct functions functions;
    struct reach_totals totals;
    VECTOR(struct source_totals) sources; /* most reached bytes first */
    VECTOR(struct growth_step) growth;    /* a step for each run */
    string_id *function_sources;
    struct strings source_paths;
};

/** @p ranks are from coverage_rank_runs(). */
struct module_report module_report_of(const struct coverage *coverage, const uint32_t *ranks,
                                      const struct reach_module *module, struct binary *binary);
/** The source file of one of the summary's functions, or "". */
const char *module_report_source_of(const struct module_report *summary,
                                    const struct reach_function *function);
void module_report_deinit(struct module_report *summary);
