/* The timers of a sampled process, one for each thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** For the first thread, and again in each forked child. False if it gets no timer. */
bool sampler_timers_begin_process(uint64_t interval_ns, bool are_perf_events);
bool sampler_timers_begin_thread(void);
void sampler_timers_end_thread(void);
/** Of the calling thread. Async-signal-safe. */
void sampler_timer_set_running(bool is_running);
/** Delete all, and make no more. */
void sampler_timers_stop(void);
/** In a forked child that is not sampled, where the parent's numbers can come to mean others. */
void sampler_timers_forget(void);
