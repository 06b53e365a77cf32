/* The third stage: from raw frames to the stacks of a profile, which go to the sink in order. */
#pragma once

#include "pipeline/managed_frames.h"
#include "pipeline/raw_batch.h"
#include "pipeline/stack_interner.h"
#include "pipeline/symbolizer.h"
#include "pipeline/wakers.h"

/** Set the sink and what the symbolizer asks for, and leave the rest zero. */
struct resolver {
    struct sink sink;
    struct symbolizer symbolizer;

    struct managed_frames managed;
    struct stack_interner interner;
    struct wakers wakers;
    VECTOR(frame_id) frames; /* of one sample, leaf first */
};

void resolver_run(struct resolver *resolver, struct raw_batch *batch);
/** Forget all ids, after the profile or the sites have started afresh. It stays usable. */
void resolver_deinit(struct resolver *resolver);
