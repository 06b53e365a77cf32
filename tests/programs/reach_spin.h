/* Functions that use CPU time in their own code, and so can be told apart by a sampler. */
#pragma once

#include <time.h>

static inline long thread_cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The counter of its own keeps compilers and linkers from folding two of these into one. */
#define SPINNER(name)                                                                              \
    __attribute__((noinline, aligned(256))) void name(long ms)                                     \
    {                                                                                              \
        static volatile long counter;                                                              \
        for (long end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)                              \
            for (int i = 0; i < 100000; i++)                                                       \
                counter++;                                                                         \
    }
