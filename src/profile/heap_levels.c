#include "profile/heap_levels.h"

enum { MAX_POINTS = 4096, LEAST_SPACING_NS = 1000 };

static void put(struct heap_levels *levels, struct heap_level level)
{
    struct heap_level *last =
        levels->points.count ? &levels->points.items[levels->points.count - 1] : NULL;
    if (last && last->time_ns / levels->spacing_ns == level.time_ns / levels->spacing_ns) {
        level.top_heap_bytes = MAX(level.top_heap_bytes, last->top_heap_bytes);
        *last = level;
    } else {
        vector_push(&levels->points, level);
    }
}

void heap_levels_add(struct heap_levels *levels, uint64_t time_ns, uint64_t heap_bytes,
                     uint64_t rss_bytes)
{
    levels->spacing_ns = MAX(levels->spacing_ns, LEAST_SPACING_NS);
    put(levels, (struct heap_level){.time_ns = time_ns,
                                    .heap_bytes = heap_bytes,
                                    .rss_bytes = rss_bytes,
                                    .top_heap_bytes = heap_bytes});
    while (levels->points.count > MAX_POINTS && levels->spacing_ns < UINT64_MAX) {
        size_t count = levels->points.count;
        levels->points.count = 0;
        levels->spacing_ns += MIN(levels->spacing_ns, UINT64_MAX - levels->spacing_ns);
        for (size_t i = 0; i < count; i++)
            put(levels, levels->points.items[i]);
    }
}
