/*
 * deep_turns WAY TURNS TURN_US
 * caller_a and caller_b take turns at a stack that is deeper than the kernel's copy, with the same
 * stack pointer and registers. The leaf says who called: spin_a or spin_b. WAY is how one turn
 * gives way to the next: see `ways`. As C++, "jump" throws an exception.
 */
#include "spin.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define DISTINCT __attribute__((noipa))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

#ifndef DEEP_KB
#define DEEP_KB 100
#endif

enum { COROUTINE_BYTES = 512 * 1024 };

#ifdef __cplusplus
extern "C" {
#endif

static volatile long turn, turns, turn_us, a_count, b_count;
static void (*volatile go_deep)(void), (*volatile at_bottom)(void);
static jmp_buf next_turn;
static ucontext_t coroutine, resumer;

static struct budget budget;
static volatile bool is_brief;

DISTINCT static void begin_turn(void)
{
    if (!is_brief)
        budget = budget_of(turn_us / 1e6);
}

DISTINCT static bool turn_lasts(int round)
{
    return is_brief ? round < 4 : budget_lasts(&budget);
}

DISTINCT static void spin_a(void)
{
    begin_turn();
    for (int round = 0; turn_lasts(round); round++)
        for (int i = 0; i < 20000; i++)
            a_count++;
}

DISTINCT static void spin_b(void)
{
    begin_turn();
    for (int round = 0; turn_lasts(round); round++)
        for (int i = 0; i < 20000; i++)
            b_count++;
}

DISTINCT static void spin(void)
{
    (turn % 2 ? spin_b : spin_a)();
    KEEP(0);
}

DISTINCT static void descend(long depth)
{
    char frame[1000];
    frame[0] = 0;
    if (depth)
        descend(depth - 1);
    else
        at_bottom();
    KEEP(frame);
}

DISTINCT static void recurse(void)
{
    descend(DEEP_KB);
    KEEP(0);
}

DISTINCT static void caller_a(void)
{
    go_deep();
    KEEP(0);
}

DISTINCT static void caller_b(void)
{
    go_deep();
    KEEP(0);
}

DISTINCT static void *take_turn(void *unused)
{
    (turn % 2 ? caller_b : caller_a)();
    KEEP(0);
    return unused;
}

static void by_return(void)
{
    for (; turn < turns; turn++)
        take_turn(NULL);
}

/* Its pages are never touched, and its calls are brief: only its own saved register lasts. */
DISTINCT static void large_frame(void)
{
    char frame[DEEP_KB * 1024];
    begin_turn();
    for (int round = 0; turn_lasts(round); round++) {
        is_brief = true;
        spin();
        is_brief = false;
    }
    KEEP(frame);
}

static void by_large_frame(void)
{
    go_deep = large_frame;
    by_return();
}

static void spin_and_jump(void)
{
    spin();
#ifdef __cplusplus
    throw 0;
#else
    longjmp(next_turn, 1);
#endif
}

static void by_jump(void)
{
    at_bottom = spin_and_jump;
    for (; turn < turns; turn++) {
#ifdef __cplusplus
        try {
            take_turn(NULL);
        } catch (int) {
        }
#else
        if (!setjmp(next_turn))
            take_turn(NULL);
#endif
    }
}

/* It saves no register, so only the kernel writes to the top of its frame. */
DISTINCT static void large_handler(int number)
{
    char frame[DEEP_KB * 1024];
    spin();
    KEEP(frame);
    (void)number;
}

DISTINCT static void signal_self(void)
{
    syscall(SYS_kill, getpid(), SIGUSR1);
    KEEP(0);
}

/* A frame whose return address is the word that the kernel wrote is in the copy too. */
DISTINCT static void small_handler(int number)
{
    (turn % 2 ? spin_b : spin_a)();
    KEEP(0);
    (void)number;
}

DISTINCT static void signal_below_large_frame(void)
{
    char frame[DEEP_KB * 1024];
    signal_self();
    KEEP(frame);
}

static void by_signal(void)
{
    signal(SIGUSR1, large_handler);
    go_deep = signal_self;
    by_return();
}

static void by_signal_when_deep(void)
{
    signal(SIGUSR1, small_handler);
    go_deep = signal_below_large_frame;
    by_return();
}

static void by_thread(void)
{
    for (pthread_t thread; turn < turns; turn++) {
        pthread_create(&thread, NULL, take_turn, NULL);
        pthread_join(thread, NULL);
    }
}

static void by_fork(void)
{
    for (; turn < turns; turn++) {
        if (turn % 2 == 0 || fork() == 0) {
            take_turn(NULL);
            if (turn % 2)
                _exit(0);
        }
        wait(NULL);
    }
}

static void spin_between_yields(void)
{
    swapcontext(&coroutine, &resumer);
    spin();
    swapcontext(&coroutine, &resumer);
}

static void *resume(void *unused)
{
    swapcontext(&resumer, &coroutine);
    return unused;
}

/* Another thread leaves and makes all the frames, so the one that spins never writes to them. */
static void migrate(void *stack)
{
    at_bottom = spin_between_yields;
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack;
    coroutine.uc_stack.ss_size = COROUTINE_BYTES;
    coroutine.uc_link = &resumer;
    makecontext(&coroutine, by_return, 0);
    for (pthread_t thread; turn < turns;) {
        pthread_create(&thread, NULL, resume, NULL);
        pthread_join(thread, NULL);
        if (turn < turns)
            resume(NULL);
    }
}

static void by_coroutine(void)
{
    static char stack[COROUTINE_BYTES];
    migrate(stack);
}

static void by_coroutine_in_own_stack(void)
{
    char stack[COROUTINE_BYTES];
    migrate(stack);
}

static const struct {
    const char *name;
    void (*run)(void);
} ways[] = {{"return", by_return},
            {"frame", by_large_frame},
            {"jump", by_jump},
            {"signal", by_signal},
            {"deep-signal", by_signal_when_deep},
            {"thread", by_thread},
            {"fork", by_fork},
            {"coroutine", by_coroutine},
            {"inner-coroutine", by_coroutine_in_own_stack}};

#ifdef __cplusplus
}
#endif

int main(int argc, char **argv)
{
    go_deep = recurse;
    at_bottom = spin;
    for (size_t i = 0; argc == 4 && i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argv[1], ways[i].name) != 0)
            continue;
        turns = atol(argv[2]);
        turn_us = atol(argv[3]);
        ways[i].run();
        return 0;
    }
    return 2;
}
