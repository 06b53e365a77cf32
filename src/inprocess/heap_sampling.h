/*
 * Chooses the allocations to sample. Each thread counts down a random number of bytes, and only the
 * allocation that uses them up leaves the fast path. A long way is taken in strides, so that a new
 * recorder is soon noticed. All of this leaves errno alone.
 */
#pragma once

#include "inprocess/heap_blocks.h"

#include <stddef.h>

extern __thread __attribute__((tls_model("initial-exec"), visibility("hidden")))
size_t heap_countdown;

/** The fast path. If it is true, heap_decide() must follow. */
static inline bool heap_counts_down(size_t size)
{
    size_t left = heap_countdown;
    heap_countdown = left - size;
    return __builtin_expect(left <= size, false);
}

/** Draw the next countdown, and say whether the allocation of @p size bytes is sampled. */
bool heap_decide(size_t size);
/** The calling thread draws anew: it is the first of a new program or of a forked child. */
void heap_sampling_restart(void);
/** Whether allocations of the calling thread are the program's, and are being sampled. */
bool heap_sampling_is_on(void);

/** A sampled allocation has succeeded. */
void heap_note_allocation(uintptr_t address, size_t size);
/** What heap_blocks_take() gave, unless that is 0, was freed. */
void heap_note_free(uint32_t block);
/** It was not freed after all. */
void heap_restore(uintptr_t address, uint32_t block);
