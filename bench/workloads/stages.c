/* Five functions that load a CPU in different ways, in 200 turns. Usage: stages N N N N N, which
 * are the steps that each takes in a turn. */
#include <stdint.h>
#include <stdlib.h>

#define STAGE __attribute__((noipa)) static uint64_t

enum { TURNS = 200, STAGES = 5, TABLE_SIZE = 1 << 14 };

static uint32_t table[TABLE_SIZE];

STAGE parse(uint64_t state, long steps)
{
    for (long i = 0; i < steps; i++)
        state = state * 10 + (table[i % TABLE_SIZE] ^ state >> 40) % 10;
    return state;
}

STAGE hash(uint64_t state, long steps)
{
    while (steps--)
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15U + 1;
    return state;
}

STAGE look_up(uint64_t state, long steps)
{
    while (steps--)
        state = table[(state + steps) % TABLE_SIZE];
    return state;
}

STAGE divide(uint64_t state, long steps)
{
    while (steps--)
        state = ~state / (steps | 3);
    return state;
}

STAGE smooth(uint64_t state, long steps)
{
    double mean = state % 1000;
    while (steps--)
        mean = 0.75 * mean + 1;
    return state + (uint64_t)mean;
}

int main(int argc, char **argv)
{
    uint64_t (*const stages[STAGES])(uint64_t, long) = {parse, hash, look_up, divide, smooth};
    if (argc != 1 + STAGES)
        return 2;
    uint64_t state = 1;
    for (int i = 0; i < TABLE_SIZE; i++)
        table[i] = state = hash(state, 1);
    for (int turn = 0; turn < TURNS; turn++)
        for (int i = 0; i < STAGES; i++)
            state = stages[i](state, atol(argv[1 + i]));
    return 0;
}
