/* What travels through the stages together: a few samples, and what happened between them. */
#pragma once

#include "perf/record.h"
#include "profile/profile.h"
#include "runtime/mixed_walk.h"
#include "unwind/unwind.h"

enum { BATCH_SAMPLES = UNWIND_MAX_TOGETHER, BATCH_CHANGES = 256 };

/** A sample with all that its stack depends on, which later records cannot change. */
struct raw_sample {
    /* By the order stage. */
    struct sample sample;                                                /* but for its stack */
    struct sample_field fields[SAMPLE_MAX_COUNTERS + SAMPLE_MAX_FIELDS]; /* those of `sample` */
    bool is_wait;                                                        /* or a waker's sample */
    struct wait_record wait;
    bool wants_stack;     /* otherwise `sample` has its stop, and the rest is unused */
    struct record record; /* its parts are in `parts`, but for the stack copy */
    struct buffer parts;
    struct maps maps;
    struct buffer code; /* around the pc, where that is in generated code; or empty */
    uint64_t code_start;
    bool is_in_exec, has_exited;
    struct watchpoint *watchpoint; /* NULL, or one that vouches for the outer part of the stack */
    mixed_frame_list mixed;        /* empty, or the user frames in place of the sites of `user` */

    /* By the unwind stage. */
    struct span kernel_chain;
    struct unwound user;
    bool has_unmapped_leaf; /* the only user frame is `unmapped_leaf`, which can have no site */
    uint64_t unmapped_leaf;
    bool was_completed; /* by the watchpoint */
    uint64_t anchor;    /* 0, or where to watch a stack that stayed cut */
};

/** A change or a loss, in its place among the samples. */
struct raw_change {
    size_t samples_before;
    bool is_loss;
    const struct binary *binary; /* of a mapping, whose module is not yet set */
    union {
        struct change change;
        struct loss loss;
    };
};

/** Zero is empty. */
struct raw_batch {
    bool wants_anchors;
    struct raw_sample samples[BATCH_SAMPLES];
    size_t sample_count;
    VECTOR(struct raw_change) changes;
};

/** Add a sample without a stack. The batch must not be full. */
struct raw_sample *raw_batch_add_sample(struct raw_batch *batch, const struct sample *sample);
void raw_batch_add_change(struct raw_batch *batch, struct raw_change change);
/** Empty it for use again. */
void raw_batch_clear(struct raw_batch *batch);
void raw_batch_deinit(struct raw_batch *batch);

/** Have it get a stack from @p record, whose lease it takes over, and from these @p maps. */
void raw_sample_want_stack(struct raw_sample *raw, const struct record *record,
                           const struct maps *maps);

static inline bool raw_batch_is_full(const struct raw_batch *batch)
{
    return batch->sample_count == BATCH_SAMPLES || batch->changes.count >= BATCH_CHANGES;
}
