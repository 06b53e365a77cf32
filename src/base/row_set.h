/*
 * Interning of plain structs: equal rows get one dense id, which indexes `items`. Rows are compared
 * as bytes, so their size is a multiple of 4 and they have no padding. Zero is an empty set.
 */
#pragma once

#include "base/hash.h"
#include "base/vector.h"

struct row_index {
    uint32_t *slots; /* a row's id plus one, or 0 */
    size_t capacity;
};

#define ROW_SET(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
        struct row_index index;                                                                    \
    }

/** The id of the row, which is added if it is new. */
#define row_set_intern(set, ...)                                                                   \
    ({                                                                                             \
        __typeof__(*(set)->items) row_ = (__VA_ARGS__);                                            \
        if (UNLIKELY((set)->count * 2 >= (set)->index.capacity))                                   \
            row_index_grow(&(set)->index, (set)->items, (set)->count, sizeof row_);                \
        uint32_t *slot_ = row_index_find(&(set)->index, (set)->items, &row_, sizeof row_);         \
        if (!*slot_) {                                                                             \
            vector_push(set, row_);                                                                \
            *slot_ = (set)->count;                                                                 \
        }                                                                                          \
        *slot_ - 1;                                                                                \
    })

#define row_set_free(set)                                                                          \
    do {                                                                                           \
        free((set)->index.slots);                                                                  \
        vector_free(set);                                                                          \
    } while (0)

void row_index_grow(struct row_index *index, const void *rows, size_t count, size_t row_size);

static inline uint64_t row_hash(const void *row, size_t row_size)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < row_size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)row + at, row_size - at >= 8 ? 8 : 4);
        hash = hash_mix(hash + word);
    }
    return hash;
}

static inline uint32_t *row_index_find(const struct row_index *index, const void *rows,
                                       const void *row, size_t row_size)
{
    size_t mask = index->capacity - 1;
    for (size_t slot = row_hash(row, row_size) & mask;; slot = (slot + 1) & mask) {
        size_t entry = index->slots[slot];
        if (!entry || memcmp((const char *)rows + (entry - 1) * row_size, row, row_size) == 0)
            return &index->slots[slot];
    }
}
