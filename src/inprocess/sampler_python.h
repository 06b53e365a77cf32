/* Adds a thread's Python frames to its sample, in the signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/** At start-up: whether the process has a CPython whose frames can be read. */
bool sampler_python_find(void);
/** In a forked child, for which no code has been described yet. */
void sampler_python_forget(void);
/** Write a struct python_chain, and describe the code that is new. Returns the size, or 0. */
size_t sampler_python_capture(void *out, size_t room);
