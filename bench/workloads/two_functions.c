/* Two equal functions. Usage: two_functions TURNS PERCENT, where `left` does PERCENT of the work
 * of `right`, and they take TURNS turns each. */
#include <stdint.h>
#include <stdlib.h>

#define STEPS 300000000
#define SPIN(name)                                                                                 \
    __attribute__((noipa)) static uint64_t name(uint64_t state, long steps)                        \
    {                                                                                              \
        while (steps--)                                                                            \
            state = (state ^ state >> 29) * 0x9e3779b97f4a7c15U;                                   \
        return state;                                                                              \
    }

SPIN(left)
SPIN(right)

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long turns = atol(argv[1]), steps = STEPS / turns;
    uint64_t state = 1;
    while (turns--)
        state = right(left(state, steps / 100 * atol(argv[2])), steps);
    return !state;
}
