/*
 * spinner THREADS SECONDS STACK_KB
 * Each thread spins under a stack of that size, and prints the median gap that it sees in its own
 * clock, in microseconds: the time that one interruption takes from it.
 */
#include "base/clock.h"
#include "base/sort.h"
#include "base/vector.h"

#include <pthread.h>
#include <stdio.h>

enum { MIN_GAP_NS = 2000, MAX_GAPS = 1 << 18, MAX_THREADS = 64 };

static uint64_t duration_ns;

static void spin(void)
{
    OWNED_MEMORY uint64_t *gaps = memory_new(MAX_GAPS, sizeof *gaps);
    size_t count = 0;
    for (uint64_t last = monotonic_ns(), end = last + duration_ns; last < end;) {
        uint64_t now = monotonic_ns();
        if (now - last > MIN_GAP_NS && count < MAX_GAPS)
            gaps[count++] = now - last;
        last = now;
    }
    sort_by_leading_key(gaps, count, sizeof *gaps);
    uint64_t median = gaps[count / 2];
    printf("%.2f\n", median / 1e3);
}

static __attribute__((noinline)) void *descend(void *kilobytes)
{
    char frame[1000] = {0};
    if (kilobytes)
        descend((void *)((uintptr_t)kilobytes - 1));
    else
        spin();
    __asm__ volatile("" : : "r"(frame) : "memory");
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    pthread_t threads[MAX_THREADS];
    int count = MIN(atoi(argv[1]), MAX_THREADS);
    duration_ns = atof(argv[2]) * NS_PER_SECOND;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, descend, (void *)atol(argv[3]));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
