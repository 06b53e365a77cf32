/* What the shared library's guards need of the library, beyond its public functions. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/** The sampling signal, or 0 while sampling is off. It makes no system call. */
int sonde_sampling_signal(void);
bool sonde_is_sampling_action(const struct sigaction *action);
/** False in a child of vfork() or of a bare clone(), which has the state, and none of the threads.
 */
bool sonde_owns_process(void);
/** Stop, and make no system call from then on, not even at a fork or at exit. */
void sonde_stop_for_good(void);
