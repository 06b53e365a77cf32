/* Turns the running totals in a group leader's samples into what each follower grew by. */
#pragma once

#include "base/map.h"
#include "perf/record.h"
#include "profile/profile.h"

/** Zero, with `is_per_thread` set, is a fresh one. */
struct followers {
    bool is_per_thread;   /* each thread has counters of its own under the same id */
    struct map by_thread; /* lists of the last totals */
    uint64_t growth[SAMPLE_MAX_COUNTERS];
};

/** Replace the counters of @p sample. They hold until the next call. */
void followers_read(struct followers *followers, const struct perf_event_attr *leader,
                    struct record *sample);
void followers_forget_thread(struct followers *followers, int32_t tid);
void followers_deinit(struct followers *followers);
