/* Page faults under 2^PATH_BITS different stacks, and some under one of more than 1,000 frames. */
#include "spin.h"

#include <sys/mman.h>

#ifndef PATH_BITS
#define PATH_BITS 15
#endif

static char *page;

static void left(unsigned path);
static void right(unsigned path);

static inline __attribute__((always_inline)) void go_on(unsigned path)
{
    if (path == 1) {
        *(volatile char *)page = 1;
        madvise(page, 4096, MADV_DONTNEED);
    } else if (path & 1) {
        left(path >> 1);
    } else {
        right(path >> 1);
    }
}

KEPT static void left(unsigned path)
{
    go_on(path);
    __asm__ volatile("nop");
}

KEPT static void right(unsigned path)
{
    go_on(path);
    STAY();
}

KEPT static void sink(int depth)
{
    if (depth)
        sink(depth - 1);
    else
        left(1);
    STAY();
}

int main(void)
{
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sink(1200);
    for (unsigned path = 1 << PATH_BITS; path < 2 << PATH_BITS; path++)
        left(path);
    return 0;
}
