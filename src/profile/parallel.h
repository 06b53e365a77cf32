/* How a profile shows the parts of a parallel job. */
#pragma once

#include "base/cursor.h"

enum parallel_runtime { PARALLEL_NONE, PARALLEL_OPENMP, PARALLEL_MPI };

/** Whose library the file at @p path is. */
enum parallel_runtime parallel_runtime_of(const char *path);
/** Whether a compiler made the function of this name from an OpenMP region. */
bool parallel_is_region(const char *name);

/** The rank that an MPI launcher put in @p environment, whose entries end in NUL; or -1. */
int32_t parallel_rank_in(struct span environment);
/** The name of a process that has a rank, as in "solver (rank 3)". The caller frees it. */
char *parallel_name_rank(const char *name, int32_t rank);
/** The rank in such a name, or -1. */
int32_t parallel_rank_of(const char *process_name);
