#include "base/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static void (*exhaustion_handler)(void) = abort;

void memory_on_exhaustion(void (*handler)(void))
{
    exhaustion_handler = handler;
}

void memory_prefer_speed(void)
{
    enum { HUGE_PAGE = 2 << 20, LARGEST_ON_HEAP = 8 << 20, HEAP_STEP = 64 << 20 };
    /* Tables that grow then reuse what others have freed, on a heap of huge pages. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
    mallopt(M_TOP_PAD, HEAP_STEP);
    mallopt(M_ARENA_MAX, 1);
    uintptr_t start = ((uintptr_t)sbrk(0) + HUGE_PAGE) & -(uintptr_t)HUGE_PAGE;
    void *volatile step = malloc(HUGE_PAGE / 4);
    free(step);
    if ((uintptr_t)sbrk(0) > start)
        madvise((void *)start, (uintptr_t)sbrk(0) - start, MADV_HUGEPAGE);
}

void *memory_checked(void *allocation)
{
    if (allocation)
        return allocation;
    exhaustion_handler();
    abort();
}

void memory_check_errno(void)
{
    if (errno == ENOMEM)
        memory_checked(NULL);
}

void *memory_new(size_t count, size_t size)
{
    return memory_checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *old, size_t count, size_t size)
{
    return memory_checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *memory_copy(const void *bytes, size_t size)
{
    void *copy = memory_resize(NULL, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *string_copy(const char *text)
{
    return memory_checked(strdup(text));
}

char *string_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_checked(length < 0 ? NULL : text);
}
