/* What simpleperf adds to perf.data: its symbols, its own description, and its habits. */
#pragma once

#include "import/art_frames.h"
#include "import/perf_header.h"
#include "pipeline/code_registry.h"

/** Set the first two fields, and leave the rest zero. */
struct simpleperf {
    struct code_registry *registry; /* takes the symbols */
    struct art_frames art;

    bool has_off_cpu, callers_are_adjusted;
    uint64_t lost_in_ring, lost_in_queue, lost_tracking; /* its own totals */
    struct map tables_by_dso;
};

/** Take in the features. Names of events, properties and damage go to @p header. */
void simpleperf_read_features(struct simpleperf *simpleperf, struct perf_header *header);
/** Take in a record from SIMPLEPERF_FIRST up. False if it is too short for its fields. */
bool simpleperf_add_record(struct simpleperf *simpleperf, const struct raw_record *record);
/** Make a sample or a mapping, of kernel type @p type, say what it would in a file of perf's. */
void simpleperf_translate(struct simpleperf *simpleperf, const struct perf_event_attr *attr,
                          uint32_t type, struct record *record);
void simpleperf_deinit(struct simpleperf *simpleperf);
