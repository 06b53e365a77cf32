/* Spends time in frames of many shapes, on any CPU. Each function has one caller. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static volatile unsigned sink;
static volatile sig_atomic_t handled;

#define SPIN(rounds)                                                                               \
    for (int i = 0; i < (rounds); i++)                                                             \
    sink = sink * 31 + 7

FRAME void frameless_leaf(void)
{
    SPIN(100000);
}

FRAME void tiny_leaf(volatile char *byte)
{
    *byte = 1;
}

/* Nearly all of it is prologue and epilogue. */
FRAME void tiny_frame(void)
{
    char bytes[24];
    tiny_leaf(bytes);
}

FRAME void many_calls(void)
{
    for (int i = 0; i < 10000; i++)
        tiny_frame();
}

FRAME void under_variable_frame(volatile char *bytes)
{
    SPIN(100000);
    *bytes = 1;
}

FRAME void variable_frame(size_t size)
{
    under_variable_frame(alloca(size));
}

FRAME double floating_frame(double factor)
{
    variable_frame(100 + sink % 100);
    return factor * sink;
}

FRAME void variadic_frame(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    sink = floating_frame(va_arg(arguments, double));
    va_end(arguments);
}

FRAME void large_frame(void)
{
    volatile char bytes[6000];
    bytes[sink % sizeof bytes] = 1;
    variadic_frame(1, 0.5);
}

FRAME int compare(const void *a, const void *b)
{
    return memcmp(a, b, 12);
}

FRAME void through_libc(void)
{
    static unsigned items[200][3];
    for (size_t i = 0; i < 200; i++)
        items[i][0] = sink = sink * 31 + 7;
    qsort(items, 200, sizeof *items, compare);
}

FRAME void into_vdso(void)
{
    struct timespec now;
    for (int i = 0; i < 2000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void into_kernel(void)
{
    for (int i = 0; i < 200; i++)
        sink = getppid();
}

FRAME void plain_handler(int number)
{
    SPIN(200000);
    handled = number;
}

FRAME void info_handler(int number, siginfo_t *info, void *context)
{
    SPIN(200000);
    handled = info && context ? number : -1;
}

FRAME void raises(void)
{
    raise(SIGUSR1);
}

/* A leaf, whose return address is in a register when the signal comes. */
FRAME void interrupted_leaf(void)
{
    while (!handled)
        sink++;
}

FRAME void awaits_signal(void)
{
    handled = 0;
    ualarm(1000, 0);
    interrupted_leaf();
}

#ifdef GENERATED_CODE
FRAME void under_generated(void)
{
    SPIN(100000);
}

FRAME void through_generated(void)
{
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
    static char *copy;
    if (!copy) {
        copy = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        __builtin___clear_cache(memcpy(copy, code, sizeof code), copy + sizeof code);
    }
    ((void (*)(void (*)(void)))copy)(under_generated);
}
#endif

FRAME void repeat(void (*work)(void))
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        work();
}

FRAME void in_thread(void)
{
    SPIN(100000);
}

FRAME void *thread_main(void *argument)
{
    repeat(in_thread);
    return argument;
}

/* It never returns, so that neither it nor its caller has an epilogue. */
FRAME __attribute__((noreturn)) void run_all(void)
{
    void (*const works[])(void) = {frameless_leaf, many_calls,  large_frame, through_libc,
                                   into_vdso,      into_kernel, raises,      awaits_signal};
    for (size_t i = 0; i < sizeof works / sizeof *works; i++)
        repeat(works[i]);
#ifdef GENERATED_CODE
    repeat(through_generated);
#endif
    pthread_t thread;
    exit(pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL));
}

/* The kernel's copy of a stack ends at the first page that has never been touched. */
FRAME void touch_stack(void)
{
    char bytes[32768];
    memset(bytes, 1, sizeof bytes);
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

int main(void)
{
    touch_stack();
#ifdef NO_RESTORER
    /* The kernel's own struct on 32-bit ARM: handler, flags, restorer and mask. */
    syscall(SYS_rt_sigaction, SIGUSR1, (long[5]){(long)plain_handler}, NULL, 8);
    syscall(SYS_rt_sigaction, SIGALRM, (long[5]){(long)info_handler, SA_SIGINFO}, NULL, 8);
#else
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain_handler}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = info_handler, .sa_flags = SA_SIGINFO},
              NULL);
#endif
    run_all();
}
