/*
 * Where the kernel takes no samples of its own code, its clock event adds nothing to threads that
 * the sampler times, but a second interrupt. It can only be stopped for all, so it rests while the
 * command has no other thread. A slow event, the watchdog, shows if a sampler stops meanwhile.
 */
#pragma once

#include "base/map.h"

/* About the watchdog's period. */
enum { WATCHDOG_INTERVALS = 31 };

/** Zero has seen nothing yet. */
struct resting_clock {
    struct map untimed_threads;
    uint64_t quiet_samples; /* the sampler's, since there was such a thread */
    unsigned wakeups;
    bool is_resting, has_lost_track;
};

/** The thread @p tid needs the kernel's samples, or needs them no more. */
void resting_clock_set_need(struct resting_clock *clock, int32_t tid, bool is_needed);
void resting_clock_count_sample(struct resting_clock *clock);
/** After a drain. True if `is_resting` has changed. */
bool resting_clock_decide(struct resting_clock *clock);
void resting_clock_deinit(struct resting_clock *clock);
