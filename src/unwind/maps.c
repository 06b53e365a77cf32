#include "unwind/maps.h"

struct mapping mapping_create(struct binary *binary, uint64_t start, uint64_t size,
                              uint64_t file_offset)
{
    uint64_t own_start = binary->kind == BINARY_FILE ? file_offset : start;
    if (binary->kind == BINARY_VDSO)
        own_start = file_offset = 0;
    if (binary->image)
        image_mapping_address(binary->image, file_offset, size, &own_start);
    return (struct mapping){start, start + MIN(size, UINT64_MAX - start), own_start - start, binary,
                            file_offset - start};
}

void maps_insert(struct maps *maps, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    vector_reserve(&maps->sorted, maps->sorted.count + 2);
    struct mapping *all = maps->sorted.items;
    size_t first = vector_rank(&maps->sorted, end, mapping.start);
    size_t after = vector_rank(&maps->sorted, start, mapping.end - 1);

    struct mapping pieces[3];
    size_t count = 0;
    if (first < after && all[first].start < mapping.start) {
        pieces[count] = all[first];
        pieces[count++].end = mapping.start;
    }
    pieces[count++] = mapping;
    if (first < after && all[after - 1].end > mapping.end) {
        pieces[count] = all[after - 1];
        pieces[count++].start = mapping.end;
    }
    memmove(all + first + count, all + after, (maps->sorted.count - after) * sizeof *all);
    memcpy(all + first, pieces, count * sizeof *all);
    maps->sorted.count += count - (after - first);
}

void maps_copy(struct maps *to, const struct maps *from)
{
    to->sorted.count = 0;
    vector_reserve(&to->sorted, from->sorted.count);
    vector_each (mapping, &from->sorted)
        vector_push(&to->sorted, *mapping);
}

void maps_deinit(struct maps *maps)
{
    vector_free(&maps->sorted);
}
