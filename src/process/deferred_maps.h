/* Mappings that are put by as the kernel described them, until their process needs a stack. */
#pragma once

#include "kernel/record.h"
#include "process/processes.h"

/** Past a limit all are dropped, and the process becomes stale. */
void deferred_maps_add(struct process *process, const struct record *map);
/** The path of the oldest, which after exec is the program's; or "". */
const char *deferred_maps_first_path(const struct process *process);
/** Pass them on in order, as records of the thread @p tid, and forget them. */
void deferred_maps_take(struct process *process, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context);
/** Turn the parsed mappings into deferred ones, which point to no binary. */
void deferred_maps_put_back(struct process *process);
