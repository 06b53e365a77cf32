/*
 * Prints its thread's id. For each line of input it then prints how long it waited for that, in
 * nanoseconds, and spins. With an argument, all this is on a stack under 4 GB.
 */
#include "spin.h"

#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

KEPT static int nap(void)
{
    char byte;
    long long start = now_ns();
    int has_line = read(STDIN_FILENO, &byte, 1) == 1;
    printf("%lld\n", now_ns() - start);
    fflush(stdout);
    return has_line;
}

/* Most of this time is in the vDSO. */
KEPT static void toil(void)
{
    for (double end = thread_seconds() + 0.05; thread_seconds() < end;)
        for (int i = 0; i < 1000; i++)
            now_ns();
}

KEPT static void *serve(void *unused)
{
    printf("%d\n", gettid());
    fflush(stdout);
    while (nap())
        toil();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return serve(argv) != argv;
    enum { SIZE = 1 << 20 };
    void *stack =
        mmap((void *)0x40000000, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert((uintptr_t)stack < UINT32_MAX - SIZE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, SIZE);
    pthread_t thread;
    return pthread_create(&thread, &attributes, serve, NULL) || pthread_join(thread, NULL);
}
