/*
 * It says "ready". Then for each number on its input it makes so many page faults, and says so.
 * They come from left() and right() in turn, which differ only beyond 8 KB of the stack.
 */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static volatile char *page;
static volatile int turns[2];

KEPT static void touch(void)
{
    madvise((void *)page, 1, MADV_DONTNEED);
    *page = 1;
}

KEPT static void pad(void)
{
    volatile char room[8192];
    for (size_t at = 0; at < sizeof room; at += 1024)
        room[at] = 0;
    touch();
    STAY();
}

KEPT static void left(void)
{
    pad();
    turns[0]++;
}

KEPT static void right(void)
{
    pad();
    turns[1]++;
}

int main(void)
{
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    char line[32];
    for (puts("ready"), fflush(stdout); fgets(line, sizeof line, stdin); fflush(stdout)) {
        long count = strtol(line, NULL, 10);
        while (count-- > 0)
            (turns[0] == turns[1] ? left : right)();
        puts("done");
    }
    return 0;
}
