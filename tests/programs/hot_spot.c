/*
 * hot_spot MILLISECONDS: `heavy_caller` has three times the share of `light_caller` in `hot_spot`,
 * nearly all of it on one line. After SIGUSR1 all time goes to a function with a hostile name.
 */
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define KEPT __attribute__((noipa))

static volatile unsigned long total;
static volatile sig_atomic_t has_moved;

KEPT static void hot_spot(long rounds)
{
    total = 1;
    for (long i = 0; i < rounds; total = total * 31 + i++) /* the hot line */
        continue;
    total = 2;
}

KEPT static void heavy_caller(void)
{
    hot_spot(300000);
    total++;
}

KEPT static void light_caller(void)
{
    hot_spot(100000);
    total++;
}

KEPT static void new_spot(void) __asm__("\"new_spot\033[2J\"");

static void new_spot(void)
{
    for (long i = 0; i < 400000; i++)
        total += i;
}

static void move(int number)
{
    has_moved = number;
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, move);
    clock_t start = clock();
    while (argc > 1 && (clock() - start) / (CLOCKS_PER_SEC / 1000) < atol(argv[1])) {
        if (has_moved) {
            new_spot();
        } else {
            heavy_caller();
            light_caller();
        }
    }
    return 0;
}
