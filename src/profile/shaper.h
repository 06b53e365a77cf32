/* Takes frames out of stacks before a view sees them. Their cost goes to their callers. */
#pragma once

#include "profile/profile.h"

/** Set the first two fields, and leave the rest zero. */
struct shaper {
    struct profile *profile;
    enum frame_flag hidden_flags;

    frame_id known_frames;
    bool hides_any;            /* of those */
    VECTOR(stack_id) by_stack; /* 0 until known */
    VECTOR(stack_id) pending;
};

/** The stack to show for @p stack, which is added to the profile. It is never emptied. */
stack_id shaper_shape(struct shaper *shaper, stack_id stack);
/** Forget all ids. It stays usable. */
void shaper_deinit(struct shaper *shaper);
