/* Takes frames out of stacks before a view sees them. Their cost goes to their callers. */
#pragma once

#include "profile/pattern.h"

/** What the user asks for. Zero changes nothing. An inlined function counts as a frame. */
struct shape_settings {
    bool no_kernel;
    pattern_list hidden;   /* functions */
    pattern_list excluded; /* functions whose samples are left out */
    pattern_list modules;  /* the only ones to show */
    uint64_t max_depth;    /* from the root, of what is shown; 0 for any */
};

bool shape_settings_need_names(const struct shape_settings *settings);
void shape_settings_deinit(struct shape_settings *settings);

struct shaped_stack {
    stack_id stack;
    uint32_t depth : 30;
    bool is_known : 1, is_excluded : 1;
};

/** Set `profile` and what applies of the next three fields, and leave the rest zero. */
struct shaper {
    struct profile *profile;
    enum frame_flag hidden_flags;
    struct shape_settings settings; /* its lists are borrowed */
    struct names *names;            /* if the settings need them */

    frame_id known_frames;
    bool hides_any; /* of those */
    VECTOR(struct shaped_stack) by_stack;
    VECTOR(uint8_t) by_module, by_routine; /* verdicts */
    VECTOR(stack_id) pending;
    VECTOR(struct location) kept;
};

/** False for a stack through an excluded function, or with no frame in the modules to show. */
bool shaper_accepts(struct shaper *shaper, stack_id stack);
/**
 * The stack to show for @p stack, which is added to the profile. It is never emptied: where the
 * settings leave nothing, it is the one frame "[hidden]".
 */
stack_id shaper_shape(struct shaper *shaper, stack_id stack);
/** Forget all ids. It stays usable. */
void shaper_deinit(struct shaper *shaper);
