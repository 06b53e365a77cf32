/* Copies the calling thread's stack into a message. */
#pragma once

#include "inprocess/sampler_channel.h"

/** Find the stack's bounds. A thread without them has the kernel read its stack. */
void sampler_stack_begin_main(void);
void sampler_stack_begin_thread(void);
/** From @p sp up, with its Python frames. What does not fit is sent ahead. Async-signal-safe. */
void sampler_stack_add(struct sampler_message *message, uintptr_t sp);
