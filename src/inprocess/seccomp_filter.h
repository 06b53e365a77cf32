/* Judges a seccomp filter before it is installed. */
#pragma once

#include <stdbool.h>

/**
 * Whether a struct sock_fprog at most makes system calls fail, whatever their arguments, and allows
 * those that a signal handler cannot do without.
 */
bool seccomp_filter_is_harmless(const void *program);
