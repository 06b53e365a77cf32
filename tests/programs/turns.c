/*
 * Waits briefly in two functions by turns, so that many a wait ends while its stack is being read.
 * Prints the function, start and end of each turn, and last how often the kernel saw it block.
 */
#include "spin.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long blocked_count(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

KEPT static void nap(void)
{
    usleep(300);
    STAY();
}

KEPT static void doze(void)
{
    usleep(20);
    STAY();
}

int main(void)
{
    long before = blocked_count();
    for (int turn = 0; turn < 600; turn++) {
        long long start = now_ns();
        (turn % 2 ? nap : doze)();
        printf("%s %lld %lld\n", turn % 2 ? "nap" : "doze", start, now_ns());
    }
    printf("%ld\n", blocked_count() - before);
    return 0;
}
