#include "base/range_index.h"

#include "base/sort.h"

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    if (start && start < end)
        vector_push(&index->sorted, (struct range){.start = start, .end = end, .value = value});
}

/* How many of the first @p count ranges go up to the last one that ends after @p address. */
static size_t reach(const struct range *all, size_t count, uint64_t address)
{
    while (count && all[count - 1].end <= address)
        count = all[count - 1].wider;
    return count;
}

void range_index_finish(struct range_index *index)
{
    struct range *all = index->sorted.items;
    sort_by_leading_key(all, index->sorted.count, sizeof *all);
    for (size_t i = 0; i < index->sorted.count; i++)
        all[i].wider = reach(all, i, all[i].end);
}

const struct range *range_index_find(const struct range_index *index, uint64_t address)
{
    size_t count = reach(index->sorted.items, vector_rank(&index->sorted, start, address), address);
    return count ? &index->sorted.items[count - 1] : NULL;
}

void range_index_reverse(struct range_index *index)
{
    struct range *all = index->sorted.items;
    for (size_t low = 0, high = index->sorted.count; low + 1 < high; low++, high--) {
        struct range first = all[low];
        all[low] = all[high - 1];
        all[high - 1] = first;
    }
}

void range_index_deinit(struct range_index *index)
{
    vector_free(&index->sorted);
}
