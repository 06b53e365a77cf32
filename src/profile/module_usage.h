/* Which functions of which modules each input of a profile has samples in. */
#pragma once

#include "profile/profile.h"

/** One module in one input. */
struct module_use {
    uint32_t input; /* from 1 */
    module_id module;
    VECTOR(frame_id) functions; /* one frame of each */
    size_t named_frames, unnamed_frames;
};

/** Zero has seen no input. */
struct module_usage {
    VECTOR(struct module_use) uses;
    uint32_t inputs;
    /* By id: the last input that had it. */
    VECTOR(uint32_t) stack_inputs, frame_inputs, function_inputs;
    VECTOR(size_t) last_uses; /* by module, plus one */
};

static inline void module_usage_begin_input(struct module_usage *usage)
{
    usage->inputs++;
}

void module_usage_add(struct module_usage *usage, const struct profile *profile, stack_id stack);
void module_usage_deinit(struct module_usage *usage);
