/*
 * An alternate stack for each thread's samples, so that they need no room on whatever stack the
 * program has switched to. The kernel knows one for a thread, and a signal's action holds for all
 * threads. So this ends when the program sets one of its own, which may be too small or long gone.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/** Give the calling thread one until it ends, if it can have one. It leaves errno alone. */
void own_stack_begin_thread(void);
/** Whether @p stack, as the kernel gave it to this thread, is ours. */
bool own_stack_is(const stack_t *stack);
/** The program is about to set an alternate stack. */
void own_stack_yield(void);
/** SA_ONSTACK while every thread's alternate stack is fit for a sample, and else 0. */
int own_stack_action_flag(void);
