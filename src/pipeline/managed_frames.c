#include "pipeline/managed_frames.h"

#include <inttypes.h>

static frame_id intern_managed(struct profile *profile, const struct managed_functions *functions,
                               const struct mixed_frame *frame)
{
    struct managed_function known = frame->function
                                        ? *managed_functions_get(functions, frame->function)
                                        : (struct managed_function){.runtime = frame->runtime};
    const char *file = strings_get(&functions->strings, known.file);
    OWNED_MEMORY char *own_module = string_format("[%s]", runtime_get(known.runtime)->name);
    OWNED_MEMORY char *position = *file ? string_format("%s:%" PRIu32, file, frame->line) : NULL;
    struct module module = {.kind = MODULE_KIND_MANAGED + known.runtime};
    module.path = profile_intern(
        profile, known.module ? strings_get(&functions->strings, known.module) : own_module);
    struct function function = {.module = row_set_intern(&profile->modules, module),
                                .first_line = known.first_line};
    function.symbol = profile_intern(profile, strings_get(&functions->strings, known.symbol));
    function.file = profile_intern(profile, file);
    function.position = profile_intern(profile, position);
    function_id id = row_set_intern(&profile->functions, function);
    return row_set_intern(&profile->frames, (struct frame){.function = id});
}

static frame_id name_without_flags(struct managed_frames *frames, struct symbolizer *symbolizer,
                                   const struct mixed_frame *frame,
                                   const struct code_context *context)
{
    if (!frame->runtime ||
        (frame->site && symbolizer_names_generated_site(symbolizer, frame->site, context)))
        return symbolizer_site(symbolizer, frame->site, context);
    uint64_t key = map_key(frame->function, frame->function ? frame->line : frame->runtime);
    frame_id id = map_get(&frames->by_function, key);
    if (!id) {
        id = intern_managed(symbolizer->profile, &symbolizer->registry->managed, frame);
        map_set(&frames->by_function, key, id);
    }
    return id;
}

frame_id managed_frames_name(struct managed_frames *frames, struct symbolizer *symbolizer,
                             const struct mixed_frame *frame, const struct code_context *context)
{
    frame_id plain = name_without_flags(frames, symbolizer, frame, context);
    if (!frame->flags)
        return plain;
    uint64_t key = map_key(plain, frame->flags);
    frame_id id = map_get(&frames->flagged, key);
    if (!id) {
        struct frame row = symbolizer->profile->frames.items[plain];
        row.flags = frame->flags;
        id = row_set_intern(&symbolizer->profile->frames, row);
        map_set(&frames->flagged, key, id);
    }
    return id;
}

void managed_frames_deinit(struct managed_frames *frames)
{
    map_deinit(&frames->by_function);
    map_deinit(&frames->flagged);
}
