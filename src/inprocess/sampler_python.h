/* Adds a thread's Python frames to its sample, in the signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** At start-up: whether the process has a CPython whose frames can be read. */
bool sampler_python_find(void);
/** The program is about to start a thread. */
void sampler_python_note_thread(void);
/** In a forked child, for which no code has been described yet. */
void sampler_python_forget(void);
/**
 * Write a struct python_chain, and describe the code that is new. The stack is readable between the
 * two addresses. Returns the size, or 0.
 */
size_t sampler_python_capture(uintptr_t stack_low, uintptr_t stack_high, void *out, size_t room);
