/* Keeps a sample from overflowing a small alternate stack on which a handler is running. */
#pragma once

#include <signal.h>

/** libc's sigaction(), for the program's own signals. Such a handler blocks the sampling signal. */
int guard_sigaction(int number, const struct sigaction *action, struct sigaction *former);
/** libc's sigaltstack(), which hides the stack that samples run on. */
int guard_sigaltstack(const stack_t *stack, stack_t *former);
