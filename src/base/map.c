#include "base/map.h"

#include "base/hash.h"

static size_t find_slot(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t slot = hash_mix(key) & mask;
    while (map->entries[slot].value && map->entries[slot].key != key)
        slot = (slot + 1) & mask;
    return slot;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(16, old.capacity * 2);
    map->entries = memory_new(map->capacity, sizeof *map->entries);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&old, &position));)
        map->entries[find_slot(map, entry->key)] = *entry;
    free(old.entries);
}

/* Later entries move back over the hole, so that probes need no tombstones. */
static void remove_slot(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t slot = (hole + 1) & mask; map->entries[slot].value; slot = (slot + 1) & mask) {
        size_t home = hash_mix(map->entries[slot].key) & mask;
        if (((slot - home) & mask) >= ((slot - hole) & mask)) {
            map->entries[hole] = map->entries[slot];
            hole = slot;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? map->entries[find_slot(map, key)].value : 0;
}

void map_set(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    size_t slot = find_slot(map, key);
    if (value) {
        map->count += !map->entries[slot].value;
        map->entries[slot] = (struct map_entry){.key = key, .value = value};
    } else if (map->entries[slot].value) {
        remove_slot(map, slot);
    }
}

struct map_entry *map_next(const struct map *map, size_t *position)
{
    while (*position < map->capacity) {
        struct map_entry *entry = &map->entries[(*position)++];
        if (entry->value)
            return entry;
    }
    return NULL;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
