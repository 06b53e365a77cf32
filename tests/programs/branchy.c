/*
 * Work whose counts are known, for a compiler's profile. With a second argument it steps through
 * itself on x86-64, and prints each instruction that ran as its distance from main.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define KEPT __attribute__((noinline))

enum { MAX_STEPS = 1 << 20 };

static volatile unsigned sink;
static unsigned long steps[MAX_STEPS], step_count;

static KEPT void rare(unsigned i)
{
    sink += i;
}

static KEPT void even(unsigned i)
{
    sink ^= i;
}

static KEPT void odd(unsigned i)
{
    sink -= i;
}

static void (*volatile by_parity[])(unsigned) = {even, odd};

static inline void mix(unsigned i)
{
    sink = sink * 31 + i;
    if (i % 1024 == 7)
        rare(i);
}

KEPT void work(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        i % 4 ? mix(i) : mix(i + 8);
        by_parity[i % 2](i);
        if (i == 0xfffffff0)
            abort();
    }
#pragma clang loop unroll_count(4)
    for (unsigned i = 0; i < count; i++)
        sink += 3;
}

static void note_step(int number, siginfo_t *info __attribute__((unused)), void *context)
{
#ifdef __x86_64__
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const greg_t trap_flag = 0x100;
    if (number == SIGUSR1)
        registers[REG_EFL] ^= trap_flag;
    else if (step_count < MAX_STEPS)
        steps[step_count++] = registers[REG_RIP];
#endif
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    unsigned turns = strtoul(words[1], NULL, 10);
    struct sigaction action = {.sa_sigaction = note_step, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    if (count > 2)
        raise(SIGUSR1);
    work(turns);
    if (count > 2)
        raise(SIGUSR1);
    for (unsigned long i = 0; i < step_count; i++)
        printf("%ld\n", (long)(steps[i] - (unsigned long)main));
    return 0;
}
