/* The options and the input of the subcommands of `sonde reach` that read dumps. */
#pragma once

#include "binary/store.h"
#include "cli/options.h"
#include "reach/coverage.h"

struct reach_reading {
    option_texts input_paths, binary_paths;
    const char *symfs, *output;

    struct coverage coverage;
    struct binary_store *found, *named; /* by the paths in the dumps; by --binary */
    struct binary **named_by_module;    /* NULL without --binary */
};

/** For a group whose settings are a struct reach_reading. */
extern const struct option_spec reach_reading_options[];

/** Take @p operands as inputs too, and refuse a call that has none. */
MUST_CHECK struct error *reach_reading_check(struct reach_reading *reading,
                                             const struct operands *operands);
/** Read every input. */
MUST_CHECK struct error *reach_reading_load(struct reach_reading *reading);
/** Whether --binary, if it was given, names @p module. */
bool reach_reading_wants(const struct reach_reading *reading, const struct reach_module *module);
/** The very build that @p module names, or NULL. */
struct binary *reach_reading_binary(struct reach_reading *reading,
                                    const struct reach_module *module);
void reach_reading_deinit(struct reach_reading *reading);

/** "build id 1f2e...", or the like. The caller frees it. */
char *reach_describe_build(const struct reach_identity *identity);
/** Say that @p binary lacks the names of most of its functions. */
void reach_warn_of_stripped(const struct binary *binary);
