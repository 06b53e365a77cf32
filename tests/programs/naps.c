/*
 * Blocks and spins in turn, and prints the nanoseconds of each by its own clocks.
 *
 *   naps ROUNDS SLEEP_MS SPIN_MS
 */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static double wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

KEPT static double nap(double seconds)
{
    double start = wall_seconds();
    usleep(seconds * 1e6);
    return wall_seconds() - start;
}

KEPT static double toil(double seconds)
{
    double start = thread_seconds();
    spin_here(seconds);
    return thread_seconds() - start;
}

int main(int argc, char **argv)
{
    double slept = 0, spun = 0;
    for (int rounds = argc == 4 ? atoi(argv[1]) : 0; rounds > 0; rounds--) {
        slept += nap(atof(argv[2]) / 1e3);
        spun += toil(atof(argv[3]) / 1e3);
    }
    printf("%.0f %.0f\n", slept * 1e9, spun * 1e9);
    return 0;
}
