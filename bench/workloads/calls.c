/* calls COUNT: a function that costs nothing, so that all its time is its probes'. */
#include <stdlib.h>

__attribute__((noipa)) long triple(long number)
{
    return 3 * number;
}

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--)
        triple(left);
}
