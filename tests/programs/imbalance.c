/* Two OpenMP threads, or with -DWITH_MPI two ranks, of which the second has three times the work.
 */
#include "spin.h"

#ifdef WITH_MPI
#include <mpi.h>
#else
#include <omp.h>
#endif

#define UNIT_SECONDS 0.05

KEPT void work(int number)
{
    spin_here(UNIT_SECONDS * (1 + 2 * number));
}

#ifdef WITH_MPI
int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    work(rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
#else
KEPT void solve(void)
{
#pragma omp parallel num_threads(2)
    {
        work(omp_get_thread_num());
#pragma omp barrier
        work(omp_get_thread_num());
        STAY();
    }
    STAY();
}

KEPT void contend(void)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp critical
        work(1);
        STAY();
    }
    STAY();
}

int main(int argc, char **argv)
{
    (argc > 1 && *argv[1] ? contend : solve)();
}
#endif
