/* Keeps a sample from overflowing a small alternate stack on which a handler is running. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/** libc's sigaction(), for the program's own signals. Such a handler blocks the sampling signal. */
int guard_sigaction(int number, const struct sigaction *action, struct sigaction *former);
/** Whether any handler has been set that blocks the sampling signal. Async-signal-safe. */
bool guard_has_blocking_handler(void);
