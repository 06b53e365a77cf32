/* Multiplies matrices with BLAS. */
#include <stdlib.h>

enum { SIZE = 768, ROUNDS = 12 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *,
            const int *);

int main(void)
{
    const int size = SIZE;
    const double one = 1;
    double *a = calloc(SIZE * SIZE, sizeof *a), *c = calloc(SIZE * SIZE, sizeof *c);
    for (int round = 0; round < ROUNDS; round++)
        dgemm_("N", "N", &size, &size, &size, &one, a, &size, a, &size, &one, c, &size);
    return 0;
}
