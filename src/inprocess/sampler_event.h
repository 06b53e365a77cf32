/*
 * A perf event that signals the calling thread each time that it has run for an interval. Unlike a
 * timer it is not tied to the kernel's tick. It passes over the intervals that end in the kernel,
 * where a signal would interrupt a system call. All of it is async-signal-safe.
 */
#pragma once

#include <stdint.h>

/** NULL on failure. The event takes no descriptor, and fork and exec drop it. */
void *sampler_event_start(uint64_t interval_ns);
void sampler_event_stop(void *event);
