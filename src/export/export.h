/* What all export formats have in common. */
#pragma once

#include "profile/names.h"
#include "profile/summary.h"
#include "report/tally.h"

#include <stdio.h>

enum export_weight { WEIGHT_DEFAULT, WEIGHT_SAMPLES, WEIGHT_PERIOD };

struct export_context {
    struct profile *profile; /* empty at first; it grows as samples come */
    struct names *names;
    const struct summary *summary; /* complete once all samples have come; for pprof and the page */
    unsigned split; /* enum tally_split: what to put at the root of each stack, where a format has
                       no other place */
    enum export_weight weight;
    bool no_callchain;   /* for perf */
    const char *binary;  /* the program that a compiler's profile is for, or NULL */
    bool joins_time;     /* for tally_measures() */
    bool with_arguments; /* of the command, for export_command_line() */

    /* For the page, and the first two for the SVG too. */
    const char *filters;           /* the options that hide samples or frames, or "" */
    const uint64_t *input_samples; /* before those; complete when the summary is */
    bool with_source;
    const char *const *source_directories;
    size_t source_directory_count;
};

/** Whether to show periods, not samples. One sample can be a wait of any length, or any size. */
static inline bool export_goes_by_period(const struct export_context *context,
                                         const struct measure *measure)
{
    return context->weight ? context->weight == WEIGHT_PERIOD
                           : measure->has_off_cpu || measure->unit == UNIT_BYTES;
}

/** The first member of each format's own struct. Its sink gets the samples, and then it is written.
 */
struct exporter {
    struct sink sink;
    /** It may leave notes in the profile for the user. */
    struct error *(*write)(struct exporter *exporter, FILE *out);
    void (*destroy)(struct exporter *exporter);
};

static inline void exporter_destroy(struct exporter *exporter)
{
    if (exporter)
        exporter->destroy(exporter);
}
DEFINE_OWNED(exporter)

/* The context must outlive the exporter. */
struct exporter *folded_create(const struct export_context *context);
