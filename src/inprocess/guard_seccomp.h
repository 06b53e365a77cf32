/* Ends sampling before a program installs a seccomp filter under which the library could kill it.
 */
#pragma once

#include <stdbool.h>

/**
 * At start-up: whether the process has only filters that are known to be harmless. Their number is
 * @p digits, in the environment, where it is kept current for the programs that this one starts.
 */
bool guard_trusts_filters(char *digits);
/** Whether the calling thread still has no others. It asks the kernel, with prctl(). */
bool guard_knows_all_filters(void);
/** At start-up: also see the calls of a program that looks their functions up in libc itself. */
void guard_redirect_sandbox_calls(void);
