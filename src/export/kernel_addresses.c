#include "export/kernel_addresses.h"

#include "binary/kallsyms.h"

#include <linux/perf_event.h>

/*
 * Code without a name is ascribed to the image, but may be a module's or BPF's. Those lie at a
 * nearly fixed place, so their distance from _text would tell where that is.
 */
enum { MAX_UNNAMED_OFFSET = 32 << 20, MAX_FUNCTION_SIZE = 1 << 20 };

bool frame_may_reveal_kernel(const struct profile *profile, frame_id frame)
{
    return profile_frame_kind(profile, frame) == FRAME_KERNEL ||
           (profile_module(profile, frame)->kind == BINARY_UNKNOWN &&
            profile_address(profile, frame) > INT64_MAX);
}

static bool is_in_function(const struct locations *locations)
{
    return locations->function_start &&
           locations->address - locations->function_start < MAX_FUNCTION_SIZE;
}

bool frame_kernel_offset(const struct profile *profile, struct names *names, frame_id frame,
                         uint64_t *offset)
{
    uint64_t text_start = profile_module(profile, frame)->text_start;
    const struct locations *locations = names_of(names, frame);
    const struct routine *routine =
        names_routine(names, locations->items[locations->count - 1].routine);
    if (!text_start || locations->address < text_start ||
        strcmp(profile_text(profile, routine->module), KERNEL_NAME) != 0)
        return false;
    *offset = locations->address - text_start;
    return is_in_function(locations) || *offset < MAX_UNNAMED_OFFSET;
}

uint64_t frame_export_address(const struct profile *profile, struct names *names, frame_id frame)
{
    const struct locations *locations = names_of(names, frame);
    uint64_t offset;
    if (!frame_may_reveal_kernel(profile, frame))
        return locations->address;
    if (frame_kernel_offset(profile, names, frame, &offset))
        return offset;
    return is_in_function(locations) ? locations->address - locations->function_start : 0;
}

void events_hide_kernel_addresses(struct profile *profile)
{
    vector_each (event, &profile->events) {
        /* A probe's address is in config2, and a breakpoint's in config1. */
        if (event->config2 > INT64_MAX && event->type >= PERF_TYPE_MAX)
            event->config2 = 0;
        if (event->type != PERF_TYPE_BREAKPOINT || event->config1 <= INT64_MAX)
            continue;
        OWNED_MEMORY char *name = string_format("mem:kernel-%td", event - profile->events.items);
        event->name = profile_intern(profile, name);
        event->config1 = 0;
    }
}
