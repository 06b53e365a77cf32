/* Passes once through the frames that are hard to unwind. Built to be single-stepped. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile int sink;

KEPT static void use(void *bytes)
{
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

KEPT static int with_alloca(int size)
{
    char *bytes = alloca(size);
    memset(bytes, 1, size);
    use(bytes);
    return bytes[size - 1];
}

/* Over-aligned and of variable size: gcc addresses the caller's frame through r10. */
KEPT static int realigned(int size)
{
    _Alignas(64) char fixed[64];
    char *variable = alloca(size);
    use(fixed);
    use(variable);
    return with_alloca(size) + 1;
}

KEPT static int under_frame_pointer(int size)
{
    use(alloca(size));
    return realigned(size) + 1;
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void inner_handler(int number)
{
    sink = under_frame_pointer(number + 40);
}

static void outer_handler(int number)
{
    (void)number;
    raise(SIGALRM);
    sink++;
}

/* Its call is its last instruction, so the return address is in another function. */
KEPT static void leave(void)
{
    _exit(0);
}

int main(int argc, char **argv)
{
    int numbers[] = {5, 3, 8, 1, argc};
    struct timespec now;
    if (argc > 1)
        raise(SIGUSR2);
    qsort(numbers, 5, sizeof *numbers, compare);
    sink = under_frame_pointer((int)strlen(argv[0]));
    clock_gettime(CLOCK_MONOTONIC, &now);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = inner_handler}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler}, NULL);
    raise(SIGUSR1);
    leave();
}
