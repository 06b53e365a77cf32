#include "profile/parallel.h"

#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>

#define RANK_LABEL " (rank "

enum parallel_runtime parallel_runtime_of(const char *path)
{
    if (fnmatch("lib@(gomp|omp|iomp5)[.-]*", text_file_name(path), FNM_EXTMATCH) == 0)
        return PARALLEL_OPENMP;
    return fnmatch("libmpi?(ch)[._-]*", text_file_name(path), FNM_EXTMATCH) == 0 ? PARALLEL_MPI
                                                                                 : PARALLEL_NONE;
}

bool parallel_is_region(const char *name)
{
    return strstr(name, "._omp_fn.") || strstr(name, "omp_outlined");
}

int32_t parallel_rank_in(struct span environment)
{
    /* Slurm's comes last: under mpirun it numbers the nodes' daemons. */
    static const char *const keys[] = {
        "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "SLURM_PROCID="};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++) {
        for (struct cursor entries = cursor_over(environment); entries.left;) {
            const char *entry = cursor_string(&entries);
            uint64_t rank;
            if (text_starts_with(entry, keys[i]) && text_to_uint(entry + strlen(keys[i]), &rank) &&
                rank < INT32_MAX)
                return rank;
        }
    }
    return -1;
}

char *parallel_name_rank(const char *name, int32_t rank)
{
    return string_format("%s" RANK_LABEL "%d)", name, rank);
}

int32_t parallel_rank_of(const char *process_name)
{
    const char *label = strstr(process_name, RANK_LABEL);
    int rank;
    return label && sscanf(label, RANK_LABEL "%9d)", &rank) == 1 ? rank : -1;
}
