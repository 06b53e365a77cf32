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
