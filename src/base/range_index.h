/* Address ranges that may nest or overlap. Zero is an empty index. Add, finish, then find. */
#pragma once

#include "base/vector.h"

struct range {
    uint64_t start, end;
    uint32_t value;
    uint32_t wider; /* how many ranges go up to the nearest earlier one that ends later */
};

struct range_index {
    VECTOR(struct range) sorted;
};

/** Empty ranges are dropped, and those at 0, where linkers put the code that they discard. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value);
void range_index_finish(struct range_index *index);
/** Of the ranges that hold @p address, the one that starts last, and was added last; or NULL. */
const struct range *range_index_find(const struct range_index *index, uint64_t address);
/** Make the first added win among ranges that start together. It comes before the finish. */
void range_index_reverse(struct range_index *index);
void range_index_deinit(struct range_index *index);
