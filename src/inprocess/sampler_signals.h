/* Keeps the sampling signal ours and unblocked, whatever the program asks of libc. */
#pragma once

#include <signal.h>

typedef void sampler_handler(const siginfo_t *info, const ucontext_t *context);

/** Take the sampling signal. The program's own action for it still gets what no timer sent. */
void sampler_claim_signal(sampler_handler *handler);
void sampler_unblock_signal(void);
