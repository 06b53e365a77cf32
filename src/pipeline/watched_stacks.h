/*
 * For live threads whose stacks outgrow their copies: keeps a watchpoint on an anchor of each, and
 * hands it to the samples that it vouches for. All of it runs on the pipeline's own thread.
 */
#pragma once

#include "pipeline/raw_batch.h"

struct watched_stacks;

/** @p clock is that of the samples. */
struct watched_stacks *watched_stacks_create(int clock);
void watched_stacks_destroy(struct watched_stacks *stacks);

/** Before a batch is unwound: set `watchpoint` in its samples, and ask for anchors. */
void watched_stacks_prepare(struct watched_stacks *stacks, struct raw_batch *batch);
/** Afterwards: take those back, and note what came of them and which anchors were found. */
void watched_stacks_collect(struct watched_stacks *stacks, struct raw_batch *batch);
/** When the pipeline has caught up: move the watchpoints to where they are needed now. */
void watched_stacks_update(struct watched_stacks *stacks);
