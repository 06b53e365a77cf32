/* A time namespace shifts the monotonic and boot clocks of its processes, but not perf's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/** How far @p clock is ahead for @p pid, or for Sonde if that is 0. False if it is not told. */
bool time_namespace_offset(int32_t pid, clockid_t clock, int64_t *offset_ns);
/** Now, as the kernel stamps a perf record by @p clock. Compare such times with no other. Any
 * thread. */
uint64_t perf_clock_ns(clockid_t clock);
/**
 * What to add to the times of records to get Sonde's own reading of @p clock, given a recent one.
 * The kernel stamps records outside any namespace, and other engines within Sonde's.
 */
int64_t time_namespace_record_bias(clockid_t clock, uint64_t recent_ns);
