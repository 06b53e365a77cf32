/* The half of names.h that tells routines apart for people: qualifiers, short names and labels. */
#include "base/text.h"
#include "profile/names.h"
#include "profile/names_state.h"
#include "profile/parallel.h"

const char *names_plain_label(struct names *names, routine_id id)
{
    return routines_name(&names->routines, id);
}

void names_show_only(struct names *names, struct span is_shown)
{
    names->shown_stacks.count = 0;
    buffer_put(&names->shown_stacks, is_shown.bytes, is_shown.size);
    (void)vector_at(&names->shown_stacks, names->profile->stacks.count - 1);
}

static void show_frame(struct names *names, frame_id frame)
{
    const struct locations *locations = names_of(names, frame);
    for (size_t i = 0; i < locations->count; i++)
        routines_show(&names->routines, locations->items[i].routine);
}

routine_id names_complete(struct names *names)
{
    const struct profile *profile = names->profile;
    struct buffer *is_shown = &names->shown_stacks;
    if (is_shown->count)
        names->shown_frames = profile->frames.count;
    for (; is_shown->count; is_shown->count--) {
        struct stack stack = profile->stacks.items[is_shown->count - 1];
        if (is_shown->items[is_shown->count - 1] && stack.frame) {
            is_shown->items[stack.caller] = true;
            show_frame(names, stack.frame);
        }
    }
    while (names->shown_frames < profile->frames.count)
        show_frame(names, names->shown_frames++);
    return names->routines.entries.count;
}

static const char *find_region_position(struct names *names, routine_id id)
{
    for (frame_id frame = 1; frame < names->by_frame.count; frame++) {
        const struct locations *known = names->by_frame.items[frame];
        if (!known || known->items[known->count - 1].routine != id || !known->function_start)
            continue;
        const struct locations *start =
            names_at(names, profile_function(names->profile, frame)->module, known->function_start);
        struct location outermost = start->items[start->count - 1];
        if (!outermost.line)
            break;
        OWNED_MEMORY char *file = text_clean(
            text_file_name(profile_text(names->profile, outermost.file)), TEXT_FOR_TERMINAL);
        OWNED_MEMORY char *text = string_format("%s:%u", file, outermost.line);
        return arena_string(&names->arena, text, strlen(text));
    }
    return "";
}

/* A compiler only numbers its OpenMP regions. Each begins at the line of its directive. */
static const char *region_position(struct names *names, routine_id id)
{
    if (!*vector_at(&names->region_positions, id)) {
        bool is_region =
            !names->settings.compares_builds &&
            parallel_is_region(profile_text(names->profile, names_routine(names, id)->name));
        names->region_positions.items[id] = is_region ? find_region_position(names, id) : "";
    }
    return names->region_positions.items[id];
}

const char *names_qualifier(struct names *names, routine_id id)
{
    if (names->settings.has_fixed_labels)
        return routines_fixed_qualifier(&names->routines, id);
    names_complete(names);
    return *region_position(names, id) ? region_position(names, id)
                                       : routines_qualifier(&names->routines, id);
}

static const char *name_for_label(struct names *names, routine_id id)
{
    const char *name = names_plain_label(names, id);
    if (!names->settings.is_for_people || names->settings.full_names || names_runtime(names, id))
        return name;
    for (routine_id last = names_complete(names); names->shortened_routines < last;)
        short_names_add(&names->short_names, names_plain_label(names, ++names->shortened_routines));
    return short_names_get(&names->short_names, name);
}

const char *names_label(struct names *names, routine_id id)
{
    const char *qualifier = names_qualifier(names, id), *name = name_for_label(names, id);
    if (!*qualifier)
        return name;
    struct label *label = vector_at(&names->labels, id);
    if (label->qualifier != qualifier) {
        OWNED_MEMORY char *text = string_format("%s (%s)", name, qualifier);
        *label = (struct label){.qualifier = qualifier,
                                .text = arena_string(&names->arena, text, strlen(text))};
    }
    return label->text;
}

bool names_is_synonym(struct names *names, routine_id id, const char *text)
{
    const struct origin *origin = routines_known_origin(&names->routines, id);
    return *text && (strcmp(text, profile_text(names->profile, origin->symbol)) == 0 ||
                     strcmp(text, profile_text(names->profile, origin->bare_name)) == 0);
}

bool names_fits_qualifier(struct names *names, routine_id id, const char *text)
{
    return routines_fits_qualifier(&names->routines, id, text) ||
           (*text && strcmp(region_position(names, id), text) == 0);
}
