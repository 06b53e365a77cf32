/* Burning CPU time, measured by the thread's own clock so that a loaded machine changes nothing. */
#pragma once

#include <time.h>

#define KEPT __attribute__((noinline))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("")

static inline double clock_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static inline double thread_seconds(void)
{
    return clock_seconds(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Reading the thread's clock lets the scheduler end its turn between two ticks. One that does so
 * all the time may never meet a tick on a crowded CPU: then no CPU timer fires, and its user and
 * system time are not told apart. So that clock is read only once the rest can have been used.
 */
struct budget {
    double cpu_end, wall_end;
};

static inline struct budget budget_of(double seconds)
{
    struct budget budget = {thread_seconds() + seconds, clock_seconds(CLOCK_MONOTONIC) + seconds};
    return budget;
}

static inline int budget_lasts(struct budget *budget)
{
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (now >= budget->wall_end)
        budget->wall_end = now + budget->cpu_end - thread_seconds();
    return now < budget->wall_end;
}

static inline __attribute__((always_inline)) void spin_here(double seconds)
{
    for (struct budget budget = budget_of(seconds); budget_lasts(&budget);)
        for (volatile int i = 0; i < 50000; i++)
            continue;
}
