/*
 * A server whose every 200th request takes another path, and other shapes of calls to time.
 *
 * requests serve REQUESTS [MARKER_FILE] | shapes | wait | siblings
 */
#include "spin.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define WHOLE __attribute__((noipa))

enum { SLOW_EVERY = 200, WORK = 300000, NAP_US = 20000, LONG_NAP_US = 200000 };

volatile unsigned short shop_done_semaphore __attribute__((section(".probes")));
static volatile long sink;
static long requests;
static FILE *markers;

static inline __attribute__((always_inline)) void count_to(long limit)
{
    for (volatile long i = 0; i < limit; i++)
        continue;
}

static inline __attribute__((always_inline)) long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

WHOLE void usual_path(void)
{
    count_to(WORK);
}

/* Its nap makes it slower than any other request, however those are preempted. */
WHOLE void rare_path(void)
{
    count_to(4 * WORK);
    usleep(LONG_NAP_US);
    STAY();
}

/* Both are tail calls. */
WHOLE void handle(long number)
{
    if (number % SLOW_EVERY == SLOW_EVERY - 1)
        rare_path();
    else
        usual_path();
}

static void *serve(void *unused)
{
    for (long number = 0; number < requests; number++) {
        long start = now_ns();
        handle(number);
        if (markers)
            fprintf(markers, "%ld %ld %d GET /%s\n", start, now_ns(), gettid(),
                    number % SLOW_EVERY == SLOW_EVERY - 1 ? "rare" : "usual");
        if (shop_done_semaphore)
            STAP_PROBE3(shop, done, number, (short)-number, -7);
    }
    return unused;
}

WHOLE long recurse(long depth)
{
    sink = depth ? recurse(depth - 1) : usleep(NAP_US);
    return sink;
}

WHOLE void jump_out(jmp_buf place, int does)
{
    if (does)
        longjmp(place, 1);
    sink++;
}

WHOLE int into_library(int us)
{
    return usleep(us);
}

WHOLE int by_pointer(int (*next)(useconds_t), int us)
{
    return next(us);
}

WHOLE int unseen_caller(int us)
{
    return usleep(us + 1);
}

WHOLE void loop_at_entry(volatile long *left)
{
    while (--*left)
        continue;
}

WHOLE long choose(long which, long value)
{
    switch (which) {
    case 0:
        return value * 3;
    case 1:
        return value ^ 77;
    case 2:
        return value / 5;
    case 3:
        return value << 4;
    case 4:
        return recurse(0);
    case 5:
        return ~value;
    default:
        return 0;
    }
}

WHOLE __attribute__((noreturn)) void never_returns(void)
{
    exit(0);
}

static void shapes(void)
{
    int (*volatile hidden)(int) = unseen_caller;
    static jmp_buf place;
    recurse(4);
    for (volatile int i = 0; i < 10; i++)
        if (!setjmp(place))
            jump_out(place, i % 2 == 0);
    for (int i = 0; i < 2; i++)
        sink = into_library(NAP_US) + by_pointer(usleep, NAP_US) + hidden(NAP_US);
    loop_at_entry(&(long){5});
    for (int i = 0; i < 7; i++)
        sink = choose(i, sink);
}

WHOLE void take_turn(void)
{
    sched_yield();
    STAY();
}

/*
 * A byte of input makes eight children on one CPU. After another they take 10, 20 ... 80 turns, so
 * that they end one after the other.
 */
static void siblings(void)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    int gate[2];
    if (pipe(gate) || puts("ready") < 0 || fflush(stdout))
        exit(1);
    getchar();
    for (int child = 1; child <= 8; child++) {
        if (fork())
            continue;
        close(gate[1]);
        sink = read(gate[0], &(char){0}, 1);
        for (int turn = 0; turn < 10 * child; turn++)
            take_turn();
        _exit(0);
    }
    getchar();
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "shapes") == 0) {
        shapes();
        never_returns();
    }
    if (strcmp(argv[1], "siblings") == 0) {
        siblings();
        return 0;
    }
    if (strcmp(argv[1], "wait") == 0) {
        for (puts("ready"); !fflush(stdout) && getchar() != EOF;
             printf("%d\n", shop_done_semaphore))
            handle(0);
        return 0;
    }
    requests = atol(argv[2]);
    markers = argc > 3 ? fopen(argv[3], "a") : NULL;
    if (markers)
        setlinebuf(markers);
    /* A child and a thread, which begin at once. */
    pid_t child = fork();
    pthread_t thread;
    if (child < 0 || pthread_create(&thread, NULL, serve, NULL))
        return 1;
    pthread_join(thread, NULL);
    int status = 0;
    return child && (waitpid(child, &status, 0) < 0 || status);
}
