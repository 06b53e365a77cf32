/* The processes and threads that were named as targets, and the threads that they have now. */
#pragma once

#include "os/targets.h"

struct thread_ref {
    int32_t pid, tid;
};

typedef VECTOR(struct thread_ref) thread_list;

struct target_tasks;

/** Of the targets' tasks, or else of the command. It refuses one that does not exist. */
MUST_CHECK struct error *target_tasks_create(const struct targets *targets, int32_t command_pid,
                                             struct target_tasks **out);
void target_tasks_destroy(struct target_tasks *tasks);
DEFINE_OWNED(target_tasks)

/** Move the processes and threads of @p more to @p tasks. */
void target_tasks_take(struct target_tasks *tasks, struct target_tasks *more);

/**
 * Replace @p out with the threads, some perhaps twice. @p with_descendants adds those that were
 * born of the targets since @p tasks was made.
 */
void target_tasks_list(const struct target_tasks *tasks, bool with_descendants, thread_list *out);
bool target_tasks_has_ended(struct target_tasks *tasks);
