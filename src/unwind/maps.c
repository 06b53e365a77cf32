#include "unwind/maps.h"

enum { MOST_ADDED = 2 }; /* by one insertion, which splits a mapping */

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

static void place_anew(struct maps *maps, const struct mapping *items, size_t count)
{
    struct mapping *old = maps->memory;
    size_t room = count / 4 + 2 * MOST_ADDED;
    maps->capacity = count + 2 * room;
    maps->memory = memory_resize(NULL, maps->capacity, sizeof *items);
    maps->sorted.items = maps->memory + room;
    maps->sorted.count = count;
    if (count)
        memcpy(maps->sorted.items, items, count * sizeof *items);
    free(old);
}

static bool has_room(const struct maps *maps)
{
    size_t before = maps->memory ? maps->sorted.items - maps->memory : 0;
    return before >= MOST_ADDED && before + maps->sorted.count + MOST_ADDED <= maps->capacity;
}

void maps_insert(struct maps *maps, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    if (!has_room(maps))
        place_anew(maps, maps->sorted.items, maps->sorted.count);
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
    if (first < maps->sorted.count - after)
        maps->sorted.items = memmove(all + (after - first) - count, all, first * sizeof *all);
    else
        memmove(all + first + count, all + after, (maps->sorted.count - after) * sizeof *all);
    memcpy(maps->sorted.items + first, pieces, count * sizeof *all);
    maps->sorted.count += count - (after - first);
}

void maps_copy(struct maps *to, const struct maps *from)
{
    place_anew(to, from->sorted.items, from->sorted.count);
}

void maps_deinit(struct maps *maps)
{
    free(maps->memory);
    *maps = (struct maps){0};
}
