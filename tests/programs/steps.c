/* For each letter from a to d that it reads, it spins in that function and then echoes it. */
#include "spin.h"

#include <unistd.h>

#define STEP(letter)                                                                               \
    __attribute__((noipa)) void step_##letter(void)                                                \
    {                                                                                              \
        spin_here(0.05);                                                                           \
    }

STEP(a)
STEP(b)
STEP(c)
STEP(d)

int main(void)
{
    void (*const steps[])(void) = {step_a, step_b, step_c, step_d};
    for (char letter; read(0, &letter, 1) == 1;) {
        steps[letter - 'a']();
        if (write(1, &letter, 1) != 1)
            return 1;
    }
}
