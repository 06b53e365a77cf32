/*
 * An idle OpenMP thread or MPI rank spins, and so looks as busy as one that works. This puts one
 * frame that says what it waits for in the place of the runtime's own.
 */
#pragma once

#include "profile/names.h"
#include "profile/parallel.h"

#define PARALLEL_WAIT_PREFIX "[waiting "

/** Set the first two fields, and leave the rest zero. */
struct parallel_waits {
    struct profile *profile;
    struct names *names;

    VECTOR(uint8_t) runtimes; /* by module */
    bool has_runtime;
    struct map shown_stacks;
    struct map labels_by_start; /* of functions without symbols, by module and start */
    struct map surveyed_modules;
    VECTOR(stack_id) path;
};

/** The stack to show. Under a blocked thread's wait, libc's and the kernel's frames stay. */
stack_id parallel_waits_shape(struct parallel_waits *waits, stack_id stack, bool is_blocked);
void parallel_waits_deinit(struct parallel_waits *waits);
