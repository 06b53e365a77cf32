/* The second stage: from each sample's stack copy or call chain to its sites. */
#pragma once

#include "pipeline/raw_batch.h"

/** What it depends on besides a batch. */
struct unwind_stage {
    struct sites *sites;
    uint16_t kernel_machine; /* EM_* */
};

/** Fill in the samples' second parts, and return their leases. Any thread. */
void unwind_stage_run(const struct unwind_stage *stage, struct raw_batch *batch);

/* For a sample that is unwound ahead of its batch. */

/** True, with @p input set, if it has a stack copy to unwind. Otherwise its stack is done. */
bool unwind_stage_begin(const struct unwind_stage *stage, struct raw_sample *raw,
                        struct unwind_input *input);
/** After a walk: true if the copy has moved meanwhile, as it does once at most. Then walk again. */
bool unwind_stage_follow_lease(const struct raw_sample *raw, struct unwind_input *input);
