/*
 * What a recorder keeps of the heap, for its summary and for snapshots: the live blocks, and sums
 * by process and stack. It has a profile of its own, and so outlasts the recording's segments.
 */
#pragma once

#include "profile/heap_ledger.h"
#include "profile/row_copier.h"
#include "session/output.h"

/** Zero is empty. It must not move once it has had a sample. */
struct heap_sums {
    struct profile profile;
    struct heap_ledger ledger;
    struct row_copier copier; /* from the recording's present segment */
    struct buffer late_names; /* of the earlier ones */
    size_t rows_kept;         /* by the last regrouping */
};

/** Take a sample of an EVENT_HEAP of @p recording. */
void heap_sums_add(struct heap_sums *sums, const struct profile *recording,
                   const struct sample *sample);
/** Before the ids of @p recording start again. @p late_names are those that the segment has got. */
void heap_sums_end_segment(struct heap_sums *sums, const struct profile *recording,
                           struct span late_names);
/** Write them as a recording of their own beside @p output. The caller frees @p path. */
MUST_CHECK struct error *heap_sums_save(struct heap_sums *sums, const struct profile *recording,
                                        struct span late_names, uint64_t end_ns,
                                        const struct output *output, char **path);
void heap_sums_deinit(struct heap_sums *sums);
