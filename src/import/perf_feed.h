/* Feeds the ordered records of a perf.data to a pipeline, as a recorder of today would give them.
 */
#pragma once

#include "import/perf_events.h"
#include "import/perf_lookahead.h"
#include "import/perf_machine.h"
#include "import/simpleperf.h"
#include "pipeline/pipeline.h"

/** Set the first five fields, and leave the rest zero. */
struct perf_feed {
    struct perf_header *header;
    struct simpleperf *simpleperf; /* it has the registry, also for a file of perf's */
    const struct sink *sink;
    uint64_t end_wall_ns; /* the recording ended before this, or 0 */
    size_t jobs;          /* as in struct pipeline_settings */

    struct machine_clues clues; /* add to them before the first record is fed */
    struct perf_events events;
    struct pipeline *pipeline;
    struct lookahead lookahead;
    struct buffer chain;
    uint64_t counters[SAMPLE_MAX_COUNTERS]; /* of the sample that is in the pipeline */
    struct strings comms;
    struct map renamed_pids; /* to the id of a new name that may have come from an exec */
    bool has_samples, has_exec_flags;
    uint64_t now_ns, lost_in_ring, lost_by_summary;
};

/** Takes ownership of @p stored, which record_parse() accepts. */
void perf_feed_push(struct perf_feed *feed, const struct stored_record *stored);
/** Count what has no record of its own. */
void perf_feed_add_loss(struct perf_feed *feed, enum loss_cause cause, uint64_t count);
/** Feed what is held back, and free the feed's memory. */
void perf_feed_finish(struct perf_feed *feed);
