#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/** The Unix time at which @p clock read @p time_ns. */
static inline uint64_t wall_ns_of(clockid_t clock, uint64_t time_ns)
{
    return clock_ns(CLOCK_REALTIME) - clock_ns(clock) + time_ns;
}

/** A timeout for poll() that lasts until the monotonic time @p deadline_ns. */
static inline int milliseconds_until(uint64_t deadline_ns)
{
    uint64_t now = monotonic_ns();
    uint64_t left = deadline_ns > now ? (deadline_ns - now - 1) / NS_PER_MS + 1 : 0;
    return left > INT32_MAX ? INT32_MAX : (int)left;
}
