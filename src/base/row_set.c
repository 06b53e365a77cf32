#include "base/row_set.h"

void row_index_grow(struct row_index *index, const void *rows, size_t count, size_t row_size)
{
    free(index->slots);
    index->capacity = MAX(64, index->capacity * 4);
    index->slots = memory_new(index->capacity, sizeof *index->slots);
    size_t mask = index->capacity - 1;
    for (size_t id = 0; id < count; id++) {
        size_t slot = row_hash((const char *)rows + id * row_size, row_size) & mask;
        while (index->slots[slot])
            slot = (slot + 1) & mask;
        index->slots[slot] = id + 1;
    }
}
