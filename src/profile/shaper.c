#include "profile/shaper.h"

static bool hides(const struct shaper *shaper, frame_id frame)
{
    return shaper->profile->frames.items[frame].flags & shaper->hidden_flags;
}

stack_id shaper_shape(struct shaper *shaper, stack_id stack)
{
    struct profile *profile = shaper->profile;
    while (!shaper->hides_any && shaper->known_frames < profile->frames.count)
        shaper->hides_any = hides(shaper, shaper->known_frames++);
    if (LIKELY(!shaper->hides_any))
        return stack;
    stack_id id = stack;
    for (; id && !*vector_at(&shaper->by_stack, id); id = profile->stacks.items[id].caller)
        vector_push(&shaper->pending, id);
    stack_id shaped = *vector_at(&shaper->by_stack, id);
    while (shaper->pending.count) {
        id = shaper->pending.items[--shaper->pending.count];
        frame_id frame = profile->stacks.items[id].frame;
        if (!hides(shaper, frame))
            shaped =
                profile_intern_stack(profile, (struct stack){.caller = shaped, .frame = frame});
        shaper->by_stack.items[id] = shaped;
    }
    return shaped ?: stack;
}

void shaper_deinit(struct shaper *shaper)
{
    vector_free(&shaper->by_stack);
    vector_free(&shaper->pending);
    shaper->known_frames = 0;
    shaper->hides_any = false;
}
