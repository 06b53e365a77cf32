/*
 * The guard_*.c files stand in front of the calls with which a program makes sampling unsafe. Each
 * shared library links them, and defines these functions for them.
 */
#pragma once

/** The sampling signal, or 0 while the library has none. It makes no system call. */
int guard_signal(void);
/** End sampling for good. From its return on, the library makes no system call. */
void guard_before_sandbox(void);
/** The program is about to read the sampling signal from a descriptor. */
void guard_before_signalfd(void);
void guard_before_altstack(void);
/** The calling thread has changed its name. */
void guard_after_rename(void);
