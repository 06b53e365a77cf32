/* CPython's hook for the memory that holds its small objects and, from 3.11 on, its frames. */
#pragma once

#include <stddef.h>

/* PyObjectArenaAllocator. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *address, size_t size);
};

__attribute__((weak)) void PyObject_GetArenaAllocator(struct arena_allocator *out),
    PyObject_SetArenaAllocator(struct arena_allocator *allocator);
