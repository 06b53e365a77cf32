/*
 * libc's own clocks. A library in front of clock_gettime(), such as libfaketime, gives other times
 * than the recorder's, and can hold a lock when a sample interrupts it.
 */
#pragma once

#include <stdint.h>
#include <time.h>

/** At start-up. */
void sampler_clock_find(void);
/** Async-signal-safe. */
uint64_t sampler_clock_ns(clockid_t clock);
