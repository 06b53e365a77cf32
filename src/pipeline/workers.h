/*
 * The threads of the unwind stage. Their owner hands batches in and takes them back in the same
 * order, and unwinds too whenever it would have to wait. With one job it does all of it.
 */
#pragma once

#include "pipeline/unwind_stage.h"

/** The most batches that can have been handed in and not taken back. */
enum { WORKERS_WINDOW = 32 };

struct workers;

/** @p jobs counts the owner. With 0, threads start as the load needs them, one for each CPU. */
struct workers *workers_create(struct unwind_stage stage, size_t jobs);
/** All batches must have been taken back. */
void workers_destroy(struct workers *workers);

size_t workers_pending(const struct workers *workers);
void workers_submit(struct workers *workers, struct raw_batch *batch);
/** The oldest pending batch, once it is unwound. */
struct raw_batch *workers_collect(struct workers *workers);
