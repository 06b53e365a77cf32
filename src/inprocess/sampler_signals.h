/* Keeps the sampling signal ours, whatever the program asks of libc, for as long as that is safe.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef void sampler_handler(const siginfo_t *info, const ucontext_t *context);

/** Take the sampling signal. The program's own action for it still gets what no timer sent. */
void sampler_claim_signal(sampler_handler *handler);
/** In its place, where only the heap is sampled: all signals stay the program's. */
void sampler_do_without_signal(void);
/** In a forked child, which has none of the handlers that were running. */
void sampler_forget_handlers(void);
/** Give the signal back to the program, once there are no timers. */
void sampler_release_signal(void);
/** Stop all timers, and release the signal. Beside perf events, the kernel's samples take over. */
void sampler_stop(void);

/** What was changed so that a new program inherits the signal as this one has set it. */
struct sampler_handover {
    bool is_blocked, is_ignored;
};

struct sampler_handover sampler_begin_handover(void);
/** It leaves errno alone. */
void sampler_end_handover(const struct sampler_handover *handover);
