/* A recording of its own with the heap's sums so far, whose size follows the distinct stacks. */
#pragma once

#include "profile/heap_ledger.h"
#include "session/output.h"

/** Write it beside @p output, with the segment's @p late_names. The caller frees @p path. */
MUST_CHECK struct error *heap_snapshot_save(struct heap_ledger *ledger, struct span late_names,
                                            uint64_t end_ns, const struct output *output,
                                            char **path);
