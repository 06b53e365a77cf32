/* Mappings as the kernel described them, kept until their process needs a stack. */
#pragma once

#include "perf/record.h"

/** Zero is empty. A copy takes constant time, and shares what was there. */
struct deferred_maps {
    struct deferred_map *newest;
    size_t count;
};

void deferred_maps_add(struct deferred_maps *maps, const struct record *map);
void deferred_maps_copy(struct deferred_maps *to, const struct deferred_maps *from);
/** It is then empty, and stays usable. */
void deferred_maps_deinit(struct deferred_maps *maps);
/** The path of the oldest, which after exec is the program's; or "". */
const char *deferred_maps_first_path(const struct deferred_maps *maps);
/** Pass them on in order, as records of that thread, and forget them. */
void deferred_maps_take(struct deferred_maps *maps, int32_t pid, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context);
