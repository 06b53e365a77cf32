#include "profile/shaper.h"

enum verdict { JUDGED = 1, HIDDEN = 2, EXCLUDED = 4 };

bool shape_settings_need_names(const struct shape_settings *settings)
{
    return settings->hidden.count || settings->excluded.count || settings->max_depth;
}

static bool is_set(const struct shape_settings *settings)
{
    return settings->no_kernel || settings->modules.count || shape_settings_need_names(settings);
}

void shape_settings_deinit(struct shape_settings *settings)
{
    vector_free(&settings->hidden);
    vector_free(&settings->excluded);
    vector_free(&settings->modules);
}

static bool hides_module(struct shaper *shaper, module_id id)
{
    uint8_t *verdict = vector_at(&shaper->by_module, id);
    if (!*verdict) {
        const struct module *module = &shaper->profile->modules.items[id];
        bool is_shown = !(shaper->settings.no_kernel && module->kind == BINARY_KERNEL) &&
                        patterns_admit(&shaper->settings.modules, pattern_matches_path,
                                       profile_text(shaper->profile, module->path));
        *verdict = JUDGED | (is_shown ? 0 : HIDDEN);
    }
    return *verdict & HIDDEN;
}

static bool hides_frame(struct shaper *shaper, frame_id frame)
{
    return shaper->profile->frames.items[frame].flags & shaper->hidden_flags ||
           hides_module(shaper, profile_function(shaper->profile, frame)->module);
}

static uint8_t judge_location(struct shaper *shaper, const struct location *location)
{
    uint8_t of_part = 0;
    uint8_t *verdict =
        location->part ? &of_part : vector_at(&shaper->by_routine, location->routine);
    if (*verdict)
        return *verdict;
    const struct shape_settings *settings = &shaper->settings;
    *verdict = JUDGED;
    if (patterns_match_location(&settings->hidden, shaper->profile, shaper->names, location))
        *verdict |= HIDDEN;
    if (patterns_match_location(&settings->excluded, shaper->profile, shaper->names, location))
        *verdict |= EXCLUDED;
    return *verdict;
}

/* The frame with those of its functions that are shown, or 0. @p shaped is that of its caller. */
static frame_id narrow(struct shaper *shaper, frame_id frame, struct shaped_stack *shaped)
{
    const struct locations *locations = names_of(shaper->names, frame);
    shaper->kept.count = 0;
    for (size_t i = 0; i < locations->count; i++) {
        uint8_t verdict = judge_location(shaper, &locations->items[i]);
        shaped->is_excluded |= (verdict & EXCLUDED) != 0;
        if (!(verdict & HIDDEN))
            vector_push(&shaper->kept, locations->items[i]);
    }
    size_t count = hides_frame(shaper, frame) ? 0 : shaper->kept.count;
    if (shaper->settings.max_depth)
        count = MIN(count, shaper->settings.max_depth - shaped->depth);
    shaped->depth += count;
    if (!count || count == locations->count)
        return count ? frame : 0;
    return names_narrow(shaper->names, frame, shaper->kept.items + shaper->kept.count - count,
                        count);
}

static struct shaped_stack descend(struct shaper *shaper, struct shaped_stack shaped,
                                   frame_id frame)
{
    bool is_shown;
    if (shape_settings_need_names(&shaper->settings) && frame)
        is_shown = (frame = narrow(shaper, frame, &shaped));
    else
        is_shown = !hides_frame(shaper, frame);
    if (is_shown)
        shaped.stack = profile_intern_stack(shaper->profile,
                                            (struct stack){.caller = shaped.stack, .frame = frame});
    shaped.is_known = true;
    return shaped;
}

static struct shaped_stack follow(struct shaper *shaper, stack_id id)
{
    const struct profile *profile = shaper->profile;
    for (; id && !vector_at(&shaper->by_stack, id)->is_known; id = profile->stacks.items[id].caller)
        vector_push(&shaper->pending, id);
    struct shaped_stack shaped = *vector_at(&shaper->by_stack, id);
    while (shaper->pending.count) {
        id = shaper->pending.items[--shaper->pending.count];
        shaper->by_stack.items[id] = shaped =
            descend(shaper, shaped, profile->stacks.items[id].frame);
    }
    return shaped;
}

bool shaper_accepts(struct shaper *shaper, stack_id stack)
{
    if (LIKELY(!shaper->settings.excluded.count && !shaper->settings.modules.count))
        return true;
    if (follow(shaper, stack).is_excluded)
        return false;
    const struct profile *profile = shaper->profile;
    if (!shaper->settings.modules.count || follow(shaper, stack).stack)
        return true;
    /* Its frames in those modules may be there, and hidden by name. */
    for (; stack; stack = profile->stacks.items[stack].caller)
        if (!hides_frame(shaper, profile->stacks.items[stack].frame))
            return true;
    return false;
}

static stack_id placeholder(struct profile *profile)
{
    struct function function = {.symbol = profile_intern(profile, "[hidden]")};
    struct frame frame = {.function = row_set_intern(&profile->functions, function)};
    return profile_intern_stack(profile,
                                (struct stack){.frame = row_set_intern(&profile->frames, frame)});
}

stack_id shaper_shape(struct shaper *shaper, stack_id stack)
{
    struct profile *profile = shaper->profile;
    shaper->hides_any |= is_set(&shaper->settings);
    while (!shaper->hides_any && shaper->known_frames < profile->frames.count)
        shaper->hides_any =
            profile->frames.items[shaper->known_frames++].flags & shaper->hidden_flags;
    if (LIKELY(!shaper->hides_any) || !stack)
        return stack;
    return follow(shaper, stack).stack ?: is_set(&shaper->settings) ? placeholder(profile) : stack;
}

void shaper_deinit(struct shaper *shaper)
{
    vector_free(&shaper->by_stack);
    vector_free(&shaper->by_module);
    vector_free(&shaper->by_routine);
    vector_free(&shaper->pending);
    vector_free(&shaper->kept);
    shaper->known_frames = 0;
    shaper->hides_any = false;
}
