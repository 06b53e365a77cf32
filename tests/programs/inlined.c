/* Spins two inlined calls deep in a static function. STEP makes another build of it. */
#include "spin.h"

#include <stdlib.h>

#ifndef STEP
#define STEP 3
#endif

static volatile unsigned sink;

static inline __attribute__((always_inline)) void innermost(unsigned i)
{
    sink = sink * STEP / (i | 1) + i; /* A slow instruction, for samples to fall after. */
}

static inline __attribute__((always_inline)) void middle(void)
{
    for (unsigned i = 0; i < 200000; i++)
        innermost(i);
}

static KEPT void hidden(double seconds)
{
    while (thread_seconds() < seconds)
        middle();
}

int main(int count, char **words)
{
    hidden(count > 1 ? strtod(words[1], NULL) : 0.1);
    return 0;
}
