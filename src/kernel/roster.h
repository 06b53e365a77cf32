/* The processes and threads that were named as targets, and the threads that they have now. */
#pragma once

#include "kernel/targets.h"

struct thread_ref {
    int32_t pid, tid;
};

typedef VECTOR(struct thread_ref) thread_list;

struct roster;

/** Of the targets' tasks, or else of the command. It refuses one that does not exist. */
MUST_CHECK struct error *roster_create(const struct targets *targets, int32_t command_pid,
                                       struct roster **out);
void roster_destroy(struct roster *roster);
DEFINE_OWNED(roster)

/**
 * Replace @p out with the threads, some perhaps twice. @p with_heirs adds those that were born of
 * the targets since the roster was made.
 */
void roster_list(const struct roster *roster, bool with_heirs, thread_list *out);
bool roster_has_ended(struct roster *roster);
