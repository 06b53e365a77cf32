/*
 * The sampled blocks that are live, so that free() tells the engine of those alone. It takes no
 * lock, and so is safe across fork(). Only the owner of a block adds or takes it.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Neighbours share a counter, so the counters that a program reads stay in the cache. */
enum { HEAP_FILTER_SHIFT = 13, HEAP_FILTER_SIZE = 1 << 20 };

extern __attribute__((visibility("hidden"))) atomic_uchar heap_filter[HEAP_FILTER_SIZE];

static inline atomic_uchar *heap_filter_counter(uintptr_t address)
{
    return &heap_filter[(address >> HEAP_FILTER_SHIFT) % HEAP_FILTER_SIZE];
}

/** False for nearly all that are not in the set, and true for all that are. */
static inline bool heap_blocks_may_have(uintptr_t address)
{
    return atomic_load_explicit(heap_filter_counter(address), memory_order_relaxed);
}

/** False without memory. @p block is its number, and not 0. */
bool heap_blocks_add(uintptr_t address, uint32_t block);
/** Remove it and return its number, or 0. */
uint32_t heap_blocks_take(uintptr_t address);
