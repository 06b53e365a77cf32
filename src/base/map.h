/* A hash map from 64-bit keys to values that are not 0. Zero is an empty map. */
#pragma once

#include "base/memory.h"

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/** The value of @p key, or 0. */
uint64_t map_get(const struct map *map, uint64_t key);
/** Set the value of @p key. A value of 0 removes it. */
void map_set(struct map *map, uint64_t key, uint64_t value);
/** The next entry in no order, or NULL. @p position starts at 0. The map must not change. */
struct map_entry *map_next(const struct map *map, size_t *position);
void map_deinit(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_set_pointer(struct map *map, uint64_t key, const void *value)
{
    map_set(map, key, (uintptr_t)value);
}

static inline void *map_entry_pointer(const struct map_entry *entry)
{
    return (void *)(uintptr_t)entry->value;
}

static inline uint64_t map_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}
