/* What every command that reads a profile shares: its options, its filter and its warnings. */
#pragma once

#include "cli/options.h"
#include "fleet/clickhouse.h"
#include "profile/input_properties.h"
#include "profile/module_usage.h"
#include "profile/overlap.h"
#include "profile/r8_mapping.h"
#include "profile/sample_buffer.h"
#include "profile/summary.h"
#include "report/filter.h"

#define DEFAULT_RECORDING "sonde.data"

struct reading {
    option_texts inputs, marker_files;
    struct name_settings name_settings;
    struct filter_settings filter_settings;
    struct fleet_filter fleet_filter;
    bool shows_frees; /* as its sink needs */
    bool shows_interpreters;
    bool keeps_addresses; /* no frame is put in the place of real ones */
    option_texts owned_texts;

    struct r8_mapping mapping;
    struct profile profile;
    struct names *names;
    struct summary summary; /* of the samples that the filter took, by the inputs' shared clock */
    uint64_t unfiltered_samples; /* those that came to a filter, a wait's parts each by itself */
    uint64_t input_samples;      /* what `summary` would count without any filter */

    struct module_usage usage;
    VECTOR(struct input_properties) input_properties; /* by input, where there are several */
    VECTOR(struct sample_buffer) loaded;              /* by input; empty unless they were loaded */
    VECTOR(struct time_range) input_times;            /* of `summary`, by input and its own clock */
    VECTOR(size_t) input_spans;     /* by input: where its spans end among the profile's */
    const struct reading *previous; /* one that is compared with it, and warns before it */
};

/** For a group whose settings are a struct reading. The first has -i alone. */
extern const struct option_spec reading_input_options[], reading_options[];

/** Call after the options are parsed. @p operands, which may be NULL, are inputs too. */
void reading_init(struct reading *reading, const struct operands *operands);
/**
 * Read profiles that are to be compared, and make them tell alike of each module. Then run each,
 * and finish them in this order.
 */
MUST_CHECK struct error *reading_load_alike(struct reading *const *readings, size_t count);
/**
 * Read all inputs as one profile, and pass the samples that the filter takes to @p sink. The
 * profile is left with the spans that it takes, by their starts.
 */
MUST_CHECK struct error *reading_run(struct reading *reading, const struct sink *sink);
/** Whether the user chose several events, whose times are then added up. */
bool reading_joins_time(const struct reading *reading);
/** After the results: warn of what limits trust in them. The error is any damage to an input. */
MUST_CHECK struct error *reading_finish(struct reading *reading);
/**
 * For results that do not tell of blind spots. Only a terminal is told, so a script pays nothing.
 * Returns whether it said anything.
 */
bool reading_say_how_to_name(const struct reading *reading);
/** The error alone, for a command whose results hold the warnings. */
MUST_CHECK struct error *reading_damage(const struct reading *reading);
void reading_deinit(struct reading *reading);
