/*
 * Keeps the sampling signal unblocked, and shows each thread the mask that it asked libc for. Masks
 * have signal N in bit N - 1.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/** The calling thread's mask as the program last set it. */
uint64_t sampler_mask_get(void);
void sampler_mask_set(uint64_t mask);
/** Take over the mask that the thread began with. @p inherited is that of its creator, or 0. */
void sampler_mask_begin_thread(uint64_t inherited);
/** Block the sampling signal in fact if the program has asked to. True if that was a change. */
bool sampler_mask_apply(void);
/** Bare pthread_sigmask(). */
void sampler_mask_change(int how, const sigset_t *set, sigset_t *former);
void sampler_mask_unblock(void);

/**
 * In the handler, for a signal that no timer sent: if the program blocks it, leave it pending and
 * return true. The thread is then not sampled until it unblocks the signal.
 */
bool sampler_mask_defer(const siginfo_t *info, ucontext_t *context);
/** Pause the thread in that way if it has blocked the signal without our knowledge. */
void sampler_mask_pause_if_blocked(void);
