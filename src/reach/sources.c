#include "reach/sources.h"

#include "binary/debug_info.h"

/* The line table would name whatever was inlined at the entry, so the declaration comes first. */
static const char *source_at(struct debug_info *info, uint64_t address, source_frame_list *frames)
{
    debug_info_find(info, address, false, frames);
    const struct source_function *function =
        frames->count ? frames->items[frames->count - 1].function : NULL;
    const char *path = function ? debug_info_declaring_file(info, function) : NULL;
    if (path || !function)
        return path;
    debug_info_find(info, address, true, frames);
    return frames->count ? frames->items[frames->count - 1].file : NULL;
}

string_id *sources_of_functions(struct binary *binary, const struct functions *functions,
                                struct strings *paths)
{
    string_id *sources = memory_new(functions->sorted.count + 1, sizeof *sources);
    OWNED(debug_info) struct debug_info *info = debug_info_create(binary);
    OWNED_VECTOR source_frame_list frames = {0};
    for (size_t i = 0; info && i < functions->sorted.count; i++)
        sources[i] =
            strings_intern(paths, source_at(info, functions->sorted.items[i].address, &frames));
    return sources;
}
