/* Spends the given milliseconds of CPU time in two functions below a third. */
#include <stdlib.h>
#include <time.h>

#ifndef FIRST
#define FIRST first_leaf
#endif

static volatile unsigned long total;

__attribute__((noinline)) static void FIRST(void)
{
    for (int i = 0; i < 600000; i++)
        total += i;
}

__attribute__((noinline)) static void second_leaf(void)
{
    for (int i = 0; i < 300000; i++)
        total ^= i;
}

__attribute__((noinline)) static void both_leaves(void)
{
    FIRST();
    second_leaf();
    total++;
}

int main(int argc, char **argv)
{
    long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    while (clock() / (CLOCKS_PER_SEC / 1000) < milliseconds)
        both_leaves();
    return 0;
}
