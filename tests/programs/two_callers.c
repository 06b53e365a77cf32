/*
 * two_callers SHAPE TRACE A_DEPTH_KB A_US B_US SECONDS
 * caller_a and caller_b take turns at one deep function, which they reach at the same stack
 * pointer. The leaf says who called: spin_a or spin_b. B is always 100 KB deep.
 *
 * SHAPE is "recursion", of 1 KB frames, or "frame", a single large one.
 * TRACE is what tells the callers apart in the saved registers of the frames: "none", "caller", or
 * "turn", the number of the turn. "stop" is as "none", and stops the parent during B's turns.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define DISTINCT static __attribute__((noinline))
#else
#define DISTINCT static __attribute__((noipa))
#endif
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { DEEP_KB = 100, FRAME_BYTES = 1000 };

static volatile struct {
    bool is_b, is_recursion;
    long depth, turn, a_depth, a_us, b_us, end_us;
    char trace_kind;
} plan;
static volatile long a_count, b_count;

DISTINCT long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

DISTINCT void spin_a(void)
{
    for (long end = cpu_us() + plan.a_us; cpu_us() < end;)
        for (int i = 0; i < 5000; i++)
            a_count++;
}

DISTINCT void spin_b(void)
{
    for (long end = cpu_us() + plan.b_us; cpu_us() < end;)
        for (int i = 0; i < 5000; i++)
            b_count++;
}

DISTINCT void spin(void)
{
    (plan.is_b ? spin_b : spin_a)();
    KEEP(0);
}

DISTINCT void descend(long trace)
{
    char frame[FRAME_BYTES];
    frame[0] = 0;
    if (plan.depth--)
        descend(trace);
    else
        spin();
    KEEP(frame);
    KEEP(trace);
}

DISTINCT void large_frame(long trace)
{
    char frame[DEEP_KB * 1024];
    frame[0] = 0;
    spin();
    KEEP(frame);
    KEEP(trace);
}

DISTINCT void deep(void)
{
    long trace = plan.trace_kind == 'c' ? plan.is_b : plan.trace_kind == 't' ? plan.turn++ : 0;
    (plan.is_recursion ? descend : large_frame)(trace);
    KEEP(0);
}

DISTINCT void caller_a(void)
{
    if (plan.trace_kind == 's')
        kill(getppid(), SIGCONT);
    plan.is_b = false;
    plan.depth = plan.a_depth;
    deep();
    KEEP(0);
}

DISTINCT void caller_b(void)
{
    plan.is_b = true;
    plan.depth = DEEP_KB;
    deep();
    KEEP(0);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        return 2;
    plan.is_recursion = strcmp(argv[1], "recursion") == 0;
    plan.trace_kind = argv[2][0];
    plan.a_depth = atol(argv[3]);
    plan.a_us = atol(argv[4]);
    plan.b_us = atol(argv[5]);
    plan.end_us = (long)(atof(argv[6]) * 1e6);
    while (cpu_us() < plan.end_us) {
        caller_a();
        if (plan.trace_kind == 's')
            kill(getppid(), SIGSTOP);
        if (plan.b_us)
            caller_b();
    }
    if (plan.trace_kind == 's')
        kill(getppid(), SIGCONT);
    return 0;
}
