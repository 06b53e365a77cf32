/*
 * Finishes the stacks that the kernel's copy has cut. Such a sample waits for what is seen of its
 * thread next, and so does all that follows it, to stay in order.
 */
#pragma once

#include "record/deep_watch.h"

struct joiner {
    struct stacker *stacker;
    struct sink sink;
    struct deep_watch watch;
    VECTOR(struct joiner_item) waiting;
    uint64_t look_ns; /* monotonic */
};

/** @p is_frugal makes it look less often, and so join fewer stacks. */
void joiner_init(struct joiner *joiner, struct stacker *stacker, const struct processes *processes,
                 struct sink sink, int clock, bool is_frugal);
/** Forget all ids, and what has not been passed on. It stays usable. */
void joiner_deinit(struct joiner *joiner);

/** For all but the samples that joiner_take() took. */
struct sink joiner_sink(struct joiner *joiner);
/** Call when the stacker has found the frames of @p record. True if it takes the sample. */
bool joiner_take(struct joiner *joiner, const struct task *task, const struct record *record,
                 const struct sample *sample);
/** Do what is due. */
void joiner_step(struct joiner *joiner);
/** The monotonic time at which something is due. */
uint64_t joiner_due_ns(const struct joiner *joiner);
/** Pass everything on, on the evidence that there is. */
void joiner_settle(struct joiner *joiner);
