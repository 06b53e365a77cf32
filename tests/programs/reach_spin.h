/* Functions that use CPU time in their own code, and so can be told apart by a sampler. */
#pragma once

#include "spin.h"

/* The calling thread's CPUCLOCK_PROF: its CPU time as the ticks count it. */
enum { TICKED_CLOCK = -4 };

/* CPU timers fire only on a tick, so a shift also lasts until it has met half of those it is due.
 */
struct shift {
    struct budget budget;
    double ticked_end;
};

KEPT __attribute__((unused)) static struct shift shift_of(long ms)
{
    return (struct shift){budget_of(ms / 1e3), clock_seconds(TICKED_CLOCK) + ms / 2e3};
}

KEPT __attribute__((unused)) static int shift_lasts(struct shift *shift)
{
    return budget_lasts(&shift->budget) || clock_seconds(TICKED_CLOCK) < shift->ticked_end;
}

/* The counter of its own keeps compilers and linkers from folding two of these into one. */
#define SPINNER(name)                                                                              \
    __attribute__((noinline, aligned(256))) void name(long ms)                                     \
    {                                                                                              \
        static volatile long counter;                                                              \
        for (struct shift rest = shift_of(ms); shift_lasts(&rest);)                                \
            for (int i = 0; i < 100000; i++)                                                       \
                counter++;                                                                         \
    }
