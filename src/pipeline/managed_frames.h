/* Turns the frames of a mixed stack into those of a profile. Each distinct one is named once. */
#pragma once

#include "pipeline/symbolizer.h"
#include "runtime/mixed_walk.h"

/** Zero is empty. */
struct managed_frames {
    struct map by_function, flagged;
};

frame_id managed_frames_name(struct managed_frames *frames, struct symbolizer *symbolizer,
                             const struct mixed_frame *frame, const struct code_context *context);
/** Forget all ids. It stays usable. */
void managed_frames_deinit(struct managed_frames *frames);
