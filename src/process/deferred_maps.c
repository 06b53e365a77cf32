#include "process/deferred_maps.h"

#include "base/vector.h"

struct deferred_map {
    struct deferred_map *older;
    size_t users;
    uint64_t time_ns;
    __typeof__(((struct record *)NULL)->map) map;
    char path[];
};

void deferred_maps_add(struct deferred_maps *maps, const struct record *map)
{
    const char *path = record_text(map);
    size_t size = strlen(path) + 1;
    struct deferred_map *added = memory_resize(NULL, 1, sizeof *added + size);
    *added = (struct deferred_map){
        .older = maps->newest, .users = 1, .time_ns = map->time_ns, .map = map->map};
    memcpy(added->path, path, size);
    maps->newest = added;
    maps->count++;
}

void deferred_maps_copy(struct deferred_maps *to, const struct deferred_maps *from)
{
    if (from->newest)
        from->newest->users++;
    deferred_maps_deinit(to);
    *to = *from;
}

void deferred_maps_deinit(struct deferred_maps *maps)
{
    for (struct deferred_map *map = maps->newest, *older; map && !--map->users; map = older) {
        older = map->older;
        free(map);
    }
    *maps = (struct deferred_maps){0};
}

const char *deferred_maps_first_path(const struct deferred_maps *maps)
{
    const struct deferred_map *map = maps->newest;
    while (map && map->older)
        map = map->older;
    return map ? map->path : "";
}

void deferred_maps_take(struct deferred_maps *maps, int32_t pid, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context)
{
    SCOPED(deferred_maps) struct deferred_maps taken = *maps;
    *maps = (struct deferred_maps){0};
    OWNED_VECTOR VECTOR(const struct deferred_map *) newest_first = {0};
    for (const struct deferred_map *map = taken.newest; map; map = map->older)
        vector_push(&newest_first, map);
    while (newest_first.count) {
        const struct deferred_map *map = newest_first.items[--newest_first.count];
        each(context, &(struct record){
                          .kind = RECORD_MAP,
                          .time_ns = map->time_ns,
                          .pid = pid,
                          .tid = tid,
                          .cpu = -1,
                          .map = map->map,
                          .parts[PART_TEXT] = {(const uint8_t *)map->path, strlen(map->path) + 1}});
    }
}
