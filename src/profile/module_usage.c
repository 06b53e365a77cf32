#include "profile/module_usage.h"

/* True the first time in each input. */
static bool visit(const struct module_usage *usage, uint32_t *last_input)
{
    bool is_new = *last_input != usage->inputs;
    *last_input = usage->inputs;
    return is_new;
}

static void add_frame(struct module_usage *usage, const struct profile *profile, frame_id frame)
{
    const struct function *function = profile_function(profile, frame);
    size_t *last = vector_at(&usage->last_uses, function->module);
    if (!*last || usage->uses.items[*last - 1].input != usage->inputs) {
        vector_push(&usage->uses,
                    (struct module_use){.input = usage->inputs, .module = function->module});
        *last = usage->uses.count;
    }
    struct module_use *use = &usage->uses.items[*last - 1];
    use->named_frames += function->symbol != 0;
    use->unnamed_frames += !function->symbol;
    if (visit(usage, vector_at(&usage->function_inputs, profile->frames.items[frame].function)))
        vector_push(&use->functions, frame);
}

void module_usage_add(struct module_usage *usage, const struct profile *profile, stack_id stack)
{
    for (; stack && visit(usage, vector_at(&usage->stack_inputs, stack));
         stack = profile->stacks.items[stack].caller) {
        frame_id frame = profile->stacks.items[stack].frame;
        if (visit(usage, vector_at(&usage->frame_inputs, frame)))
            add_frame(usage, profile, frame);
    }
}

void module_usage_deinit(struct module_usage *usage)
{
    vector_each (use, &usage->uses)
        vector_free(&use->functions);
    vector_free(&usage->uses);
    vector_free(&usage->stack_inputs);
    vector_free(&usage->frame_inputs);
    vector_free(&usage->function_inputs);
    vector_free(&usage->last_uses);
}
