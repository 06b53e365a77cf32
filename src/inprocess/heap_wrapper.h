/*
 * The four shapes of an allocator's functions, and a wrapper for each. A wrapper passes on four
 * words whatever the function takes, and its fast path ends in a jump. It holds nothing while the
 * allocator runs, so an exception can pass through it.
 */
#pragma once

#include "inprocess/heap_sampling.h"

#define HEAP_WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d

typedef uintptr_t heap_function(HEAP_WORDS);

/** The thread's calls so far, by which an allocator on top of malloc() can tell that it made one.
 */
extern __thread
    __attribute__((tls_model("initial-exec"), visibility("hidden"))) unsigned heap_reallocations;

/* The slow paths. Each calls @p next with the four words. */
uintptr_t heap_allocate(HEAP_WORDS, heap_function *next, size_t size);
/** As posix_memalign(). */
uintptr_t heap_allocate_through(HEAP_WORDS, heap_function *next, size_t size);
/** @p is_due is what heap_counts_down() said. */
uintptr_t heap_reallocate(HEAP_WORDS, heap_function *next, size_t size, bool is_due);
uintptr_t heap_free(HEAP_WORDS, heap_function *next);

/** For calloc() and its like, which refuse what overflows. */
static inline size_t heap_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

/* The bodies of wrappers, in terms of HEAP_WORDS. */
#define HEAP_ALLOCATE(next, size)                                                                  \
    return heap_counts_down(size) ? heap_allocate(a, b, c, d, next, size) : (next)(a, b, c, d)

#define HEAP_ALLOCATE_THROUGH(next, size)                                                          \
    return heap_counts_down(size) ? heap_allocate_through(a, b, c, d, next, size)                  \
                                  : (next)(a, b, c, d)

#define HEAP_REALLOCATE(next, size)                                                                \
    heap_reallocations++;                                                                          \
    bool is_due = heap_counts_down(size);                                                          \
    return is_due || heap_blocks_may_have(a) ? heap_reallocate(a, b, c, d, next, size, is_due)     \
                                             : (next)(a, b, c, d)

#define HEAP_FREE(next, unused)                                                                    \
    return __builtin_expect(heap_blocks_may_have(a), false) ? heap_free(a, b, c, d, next)          \
                                                            : (next)(a, b, c, d)
