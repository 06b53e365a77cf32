/* Ends sampling before a program installs a seccomp filter under which the library could kill it.
 */
#pragma once

#include <stdbool.h>

/**
 * At start-up: whether the process has only filters that are known to be harmless. Their number is
 * @p digits, in the environment, where it is kept current for the programs that this one starts.
 */
bool guard_trusts_filters(char *digits);
