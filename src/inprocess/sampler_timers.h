/* The timers of a sampled process, one for each thread. */
#pragma once

#include "inprocess/sampler_channel.h"

/** For the first thread, and again in each forked child. False if it gets no timer. */
bool sampler_timers_begin_process(const struct sampler_channel *channel);
bool sampler_timers_begin_thread(void);
void sampler_timers_end_thread(void);
/** Of the calling thread. Async-signal-safe. */
void sampler_timer_set_running(bool is_running);
/** Delete all, and make no more. */
void sampler_timers_stop(void);
/** In a forked child that is not sampled, where the parent's numbers can come to mean others. */
void sampler_timers_forget(void);
