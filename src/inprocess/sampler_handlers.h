/*
 * Notices the program's handlers that block the sampling signal. A sample that one kept waiting
 * arrives in the code which that handler interrupted.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

/** Put a stand-in for its handler into @p action. That notes each run, and adds no frame. */
void sampler_watch_handler(struct sigaction *action);
/** The handler that @p handler stands in for, or itself. */
sighandler_t sampler_original_handler(sighandler_t handler);
/** Whether one may just have returned to @p context. Each sample must ask. Async-signal-safe. */
bool sampler_follows_handler(const ucontext_t *context);
