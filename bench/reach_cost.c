/*
 * What libsonde-reach, named by the argument, costs a busy thread. Half a percent is less than two
 * runs of a program differ by, so short stretches with and without it take turns, and the median
 * of their ratios counts. Prints the whole cost and the other threads' part of it, in percent, and
 * how often a sleeping thread was interrupted.
 */
#include "base/clock.h"
#include "base/hash.h"
#include "base/vector.h"
#include "sonde/reach.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { PAIRS = 31, STEPS = 150000000 };

static atomic_int interruptions;

static void *sleep_for_ever(void *uses_poll)
{
    for (;;) {
        int result = uses_poll ? poll(NULL, 0, -1) : nanosleep(&(struct timespec){1000, 0}, NULL);
        interruptions += result < 0 && errno == EINTR;
    }
    return NULL;
}

struct stretch {
    double own_ns, others_ns;
};

static struct stretch work(void)
{
    static volatile uint64_t result = 1;
    uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID),
             all_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t value = result;
    for (int i = 0; i < STEPS; i++)
        value = hash_mix(value);
    result = value;
    all_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - all_ns;
    own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_ns;
    return (struct stretch){own_ns, (double)all_ns - own_ns};
}

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median(double values[PAIRS])
{
    qsort(values, PAIRS, sizeof *values, compare_doubles);
    return values[PAIRS / 2];
}

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library)
        return 2;
    __typeof__(sonde_reach_start) *start = dlsym(library, "sonde_reach_start");
    __typeof__(sonde_reach_stop) *stop = dlsym(library, "sonde_reach_stop");
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_for_ever, NULL);
    pthread_create(&thread, NULL, sleep_for_ever, "poll");

    double whole[PAIRS], background[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        struct stretch alone = work();
        if (start(NULL) != 0)
            return 1;
        poll(NULL, 0, 200); /* The background thread looks about more often at first. */
        struct stretch sampled = work();
        stop();
        whole[i] = 100 * ((sampled.own_ns + sampled.others_ns) / alone.own_ns - 1);
        background[i] = 100 * sampled.others_ns / alone.own_ns;
    }
    printf("%f %f %d\n", median(whole), median(background), interruptions);
    return 0;
}
