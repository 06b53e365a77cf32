/*
 * What libsonde-reach, named by the argument, costs a busy thread. Half a percent is less than a
 * machine's speed drifts by, so the thread adds up the gaps in its own clock, in stretches with and
 * without the library. Prints the whole cost and the other threads' part of it, in percent, and how
 * often a sleeping thread was interrupted.
 */
#include "base/clock.h"
#include "base/vector.h"
#include "sonde/reach.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { PAIRS = 31, STRETCH_NS = 300000000, MIN_GAP_NS = 300, MAX_GAP_NS = 1000000 };

static atomic_int interruptions;

static void *sleep_for_ever(void *uses_poll)
{
    for (;;) {
        int result = uses_poll ? poll(NULL, 0, -1)
                               : nanosleep(&(struct timespec){.tv_sec = 1000, .tv_nsec = 0}, NULL);
        interruptions += result < 0 && errno == EINTR;
    }
    return NULL;
}

struct stretch {
    double taken_ns, others_ns;
};

/* A longer gap is another process's doing, or the hypervisor's. */
static struct stretch spin(void)
{
    uint64_t others_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t taken_ns = 0;
    for (uint64_t last = monotonic_ns(), end = last + STRETCH_NS; last < end;) {
        uint64_t now = monotonic_ns();
        if (now - last > MIN_GAP_NS && now - last < MAX_GAP_NS)
            taken_ns += now - last;
        last = now;
    }
    uint64_t others_now_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return (struct stretch){.taken_ns = taken_ns,
                            .others_ns = (int64_t)(others_now_ns - others_ns)};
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
        struct stretch alone = spin();
        if (start(NULL) != 0)
            return 1;
        poll(NULL, 0, 200); /* The background thread looks about more often at first. */
        struct stretch sampled = spin();
        stop();
        whole[i] = 100 * (sampled.taken_ns - alone.taken_ns + sampled.others_ns) / STRETCH_NS;
        background[i] = 100 * sampled.others_ns / STRETCH_NS;
    }
    printf("%f %f %d\n", median(whole), median(background), interruptions);
    return 0;
}
