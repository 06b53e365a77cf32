/* The size of the heap and the RSS over time, in bounded memory. */
#pragma once

#include "base/vector.h"

struct heap_level {
    uint64_t time_ns;
    uint64_t heap_bytes, rss_bytes; /* at that time */
    uint64_t top_heap_bytes;        /* the most since the level before */
};

/** Zero is empty. They get sparser as they get more. */
struct heap_levels {
    VECTOR(struct heap_level) points;
    uint64_t spacing_ns;
};

void heap_levels_add(struct heap_levels *levels, uint64_t time_ns, uint64_t heap_bytes,
                     uint64_t rss_bytes);
