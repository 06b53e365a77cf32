/* The functions of one binary, each once however many names it has, and which were reached. */
#pragma once

#include "binary/binary.h"
#include "reach/coverage.h"

struct reach_function {
    uint64_t address;
    uint32_t size;
    uint32_t first_name, name_count; /* in `names`; the preferred one is last */
    /* Set by functions_apply_coverage(), as in struct reach_point. */
    run_number sampled_run, called_run;
    uint32_t position, callers;
};

struct functions {
    VECTOR(struct reach_function) sorted;
    VECTOR(const char *) names; /* borrowed from the binary */
    bool is_stripped;           /* so that only exported functions are here */
    size_t unnamed_points;      /* reached addresses that no function holds */
};

/** Labels without a type are left out: they may lie in data, or inside an instruction. */
struct functions functions_of(struct binary *binary);
/** The function that holds the ELF address @p address, or NULL. */
struct reach_function *functions_find(const struct functions *functions, uint64_t address);
void functions_apply_coverage(struct functions *functions, const struct coverage *coverage,
                              const struct reach_module *module);
void functions_deinit(struct functions *functions);

static inline bool function_is_reached(const struct reach_function *function)
{
    return function->sampled_run || function->called_run;
}

static inline const char *function_name(const struct functions *functions,
                                        const struct reach_function *function)
{
    return functions->names.items[function->first_name + function->name_count - 1];
}
