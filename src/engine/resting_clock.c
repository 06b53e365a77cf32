#include "engine/resting_clock.h"

/* A new thread goes unsampled until the clock is awake, so each wakeup doubles the wait. */
enum { FIRST_QUIET_SAMPLES = 128, MAX_DOUBLINGS = 32 };

void resting_clock_set_need(struct resting_clock *clock, int32_t tid, bool is_needed)
{
    map_set(&clock->untimed_threads, tid, is_needed);
    if (is_needed)
        clock->quiet_samples = 0;
}

void resting_clock_count_sample(struct resting_clock *clock)
{
    clock->quiet_samples += !clock->untimed_threads.count;
}

bool resting_clock_decide(struct resting_clock *clock)
{
    bool was_resting = clock->is_resting;
    uint64_t wanted = (uint64_t)FIRST_QUIET_SAMPLES << MIN(clock->wakeups, MAX_DOUBLINGS);
    clock->is_resting = !clock->has_lost_track && clock->quiet_samples >= wanted;
    clock->wakeups += was_resting && !clock->is_resting;
    return clock->is_resting != was_resting;
}

void resting_clock_deinit(struct resting_clock *clock)
{
    map_deinit(&clock->untimed_threads);
}
