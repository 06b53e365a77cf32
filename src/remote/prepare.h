/* Relaxes the target's limits on profiling for the length of a run. */
#pragma once

#include "base/error.h"

struct preparation;

/**
 * A process of its own stands by to restore them, in case this one is killed. Call it before any
 * thread is started. @p say is told of a limit that has to stay, where the run can do without.
 */
MUST_CHECK struct error *preparation_create(void (*say)(const char *line),
                                            struct preparation **out);
/** Restore what was changed. */
void preparation_destroy(struct preparation *preparation);
DEFINE_OWNED(preparation)
