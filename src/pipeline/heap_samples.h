/* What the stages do differently for samples of the heap. */
#pragma once

#include "pipeline/raw_batch.h"

void heap_samples_set_fields(struct profile *profile, const struct record *record,
                             struct raw_sample *raw);
/** For a RECORD_HEAP. It can come after its process has gone, and so touches none. */
void heap_samples_add_stackless(struct profile *profile, const struct record *record,
                                struct raw_batch *batch);
/**
 * Take the library's own frames out, so that the leaf is the function that wanted the memory, or
 * for a mapping mmap() or mremap(). Returns how many are left.
 */
size_t heap_samples_drop_own_frames(const struct profile *profile, frame_id *frames, size_t count);
