/* The events of a perf.data as a profile has them, and the counts that samples read of them. */
#pragma once

#include "import/perf_header.h"
#include "perf/record.h"

/** Zero is empty. */
struct perf_events {
    VECTOR(event_id) ids;   /* by the index of the attr */
    struct map last_counts; /* by counter */
    bool has_off_cpu;       /* simpleperf's --trace-offcpu: set it before adding */
    bool leader_reads_group;
};

/** Add to the profile those of the header's events that are not in it yet. */
void perf_events_add(struct perf_events *events, const struct perf_header *header);
/**
 * How much each counter in a sample of attr @p index has grown: its followers' go to @p followers.
 * Returns the growth of its own, or 0.
 */
uint64_t perf_events_read_counters(struct perf_events *events, const struct perf_header *header,
                                   size_t index, const struct record *sample,
                                   uint64_t followers[SAMPLE_MAX_COUNTERS]);
void perf_events_deinit(struct perf_events *events);
