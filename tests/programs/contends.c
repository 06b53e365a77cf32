/*
 * Waits of known lengths and causes, by the first argument:
 *
 *   mutex     a thread waits for a mutex that hold() has, and gives up by a tail call
 *   sockets   a thread waits for the main one over TCP, and the main one for a timer
 *   rhythm N  N times: two short sleeps at one stack pointer; now and then a rare or a long one
 *   flood N   two threads pass a byte to and fro N times, and compute a little
 *
 * The last two print lines of a name, a thread and nanoseconds. For a flood, those are the least
 * and the most that the second thread can have lived.
 */
#include "spin.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiter;
static int ends[2], rounds;

static long long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Its wall time less its CPU time. */
static long long off_cpu_ns(void)
{
    return read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* In a system call: a page fault has the number -1. */
static void wait_until_waiter_sleeps(void)
{
    for (char text[64] = "running"; !isdigit(text[0]); usleep(1000)) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%d/syscall", waiter);
        FILE *file = fopen(path, "r");
        if (file && !fgets(text, sizeof text, file))
            exit(1);
        if (file)
            fclose(file);
    }
}

KEPT static void *take(void *unused)
{
    waiter = gettid();
    pthread_mutex_lock(&mutex);
    STAY();
    return unused;
}

KEPT static void hold(pthread_t *thread)
{
    pthread_mutex_lock(&mutex);
    pthread_create(thread, NULL, take, NULL);
    wait_until_waiter_sleeps();
    usleep(60000);
    pthread_mutex_unlock(&mutex);
}

KEPT static void *receive(void *unused)
{
    waiter = gettid();
    if (read(ends[1], &(char){0}, 1) != 1)
        exit(1);
    return unused;
}

KEPT static void send_late(pthread_t *thread)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) ||
        connect(ends[0], (void *)&address, sizeof address))
        exit(1);
    ends[1] = accept(listener, NULL, NULL);
    pthread_create(thread, NULL, receive, NULL);
    wait_until_waiter_sleeps();
    usleep(30000);
    if (write(ends[0], "", 1) != 1)
        exit(1);
}

#define SLEEPER(name, microseconds, frame_bytes)                                                   \
    static long long name##_ns;                                                                    \
    KEPT static void name(void)                                                                    \
    {                                                                                              \
        volatile char frame[frame_bytes];                                                          \
        frame[0] = 0;                                                                              \
        name##_ns -= off_cpu_ns();                                                                 \
        usleep(microseconds);                                                                      \
        name##_ns += off_cpu_ns() + frame[0];                                                      \
    }

SLEEPER(blink, 30, 8)
SLEEPER(nap, 400, 8)
SLEEPER(rare, 150, 200)
SLEEPER(slumber, 15000, 8)

static void keep_rhythm(void)
{
    for (int round = 1; round <= rounds; round++) {
        blink();
        nap();
        if (round % 25 == 0)
            rare();
        if (round % 250 == 0)
            slumber();
    }
    printf("blink %d %lld\nnap %d %lld\n", gettid(), blink_ns, gettid(), nap_ns);
    printf("rare %d %lld\nslumber %d %lld\n", gettid(), rare_ns, gettid(), slumber_ns);
}

KEPT static void work(void)
{
    spin_here(0.06);
}

KEPT static void *volley(void *end)
{
    long long start_ns = read_clock(CLOCK_MONOTONIC);
    int fd = *(int *)end;
    char byte = 0;
    for (int round = 0; round < rounds; round++) {
        for (volatile int step = 0; step < 2000; step++)
            continue;
        if ((fd == ends[0] && write(fd, &byte, 1) != 1) || read(fd, &byte, 1) != 1 ||
            (fd == ends[1] && write(fd, &byte, 1) != 1))
            exit(1);
    }
    if (fd == ends[1]) {
        waiter = gettid();
        work();
        printf("least %d %lld\n", waiter, read_clock(CLOCK_MONOTONIC) - start_ns);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    rounds = argc > 2 ? atoi(argv[2]) : 0;
    if (!strcmp(argv[1], "rhythm")) {
        keep_rhythm();
        return 0;
    }
    if (!strcmp(argv[1], "mutex")) {
        hold(&thread);
    } else if (!strcmp(argv[1], "sockets")) {
        send_late(&thread);
    } else {
        long long start_ns = read_clock(CLOCK_MONOTONIC);
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        pthread_create(&thread, NULL, volley, &ends[1]);
        volley(&ends[0]);
        pthread_join(thread, NULL);
        printf("most %d %lld\n", waiter, read_clock(CLOCK_MONOTONIC) - start_ns);
        return 0;
    }
    return pthread_join(thread, NULL);
}
