/* A growable array of any type. Zero is an empty vector. Growth moves the items. */
#pragma once

#include "base/memory.h"

#include <string.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

#define OWNED_VECTOR OWNED_MEMORY

#define vector_reserve(vector, wanted)                                                             \
    do {                                                                                           \
        size_t wanted_ = (wanted);                                                                 \
        if (UNLIKELY(wanted_ > (vector)->capacity)) {                                              \
            (vector)->capacity = MAX(wanted_, (vector)->capacity * 2 + 8);                         \
            (vector)->items =                                                                      \
                memory_resize((vector)->items, (vector)->capacity, sizeof *(vector)->items);       \
        }                                                                                          \
    } while (0)

#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(vector)->items) item_ = (__VA_ARGS__);                                        \
        vector_reserve(vector, (vector)->count + 1);                                               \
        (vector)->items[(vector)->count++] = item_;                                                \
    } while (0)

/** The address of item @p index. The vector grows with zeroed items until it has one. */
#define vector_at(vector, index)                                                                   \
    ({                                                                                             \
        size_t index_ = (index);                                                                   \
        if (UNLIKELY(index_ >= (vector)->count)) {                                                 \
            vector_reserve(vector, index_ + 1);                                                    \
            memset((vector)->items + (vector)->count, 0,                                           \
                   (index_ + 1 - (vector)->count) * sizeof *(vector)->items);                      \
            (vector)->count = index_ + 1;                                                          \
        }                                                                                          \
        (vector)->items + index_;                                                                  \
    })

/** Loop with @p item pointing at each item in turn. */
#define vector_each(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         item && item < (vector)->items + (vector)->count; item++)

#define vector_sort(vector, compare)                                                               \
    do {                                                                                           \
        if ((vector)->count > 1)                                                                   \
            qsort((vector)->items, (vector)->count, sizeof *(vector)->items, compare);             \
    } while (0)

#define vector_free(vector)                                                                        \
    do {                                                                                           \
        free((vector)->items);                                                                     \
        memset(vector, 0, sizeof *(vector));                                                       \
    } while (0)

/** For sorted items: how many have a @p field that is at most @p key. */
#define vector_rank(vector, field, key)                                                            \
    ({                                                                                             \
        size_t low_ = 0, high_ = (vector)->count;                                                  \
        while (low_ < high_) {                                                                     \
            size_t middle_ = (low_ + high_) / 2;                                                   \
            if ((vector)->items[middle_].field <= (key))                                           \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

/** -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
