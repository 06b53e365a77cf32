/* From the times of a recording to those by which JIT files are followed. */
#pragma once

#include "profile/profile.h"

/** Zero is ready for use with one recording. */
struct jit_clock {
    bool is_known, is_monotonic;
    uint64_t bias_ns;
};

/** A sample's @p time_ns by Sonde's monotonic clock, or 0 if the recording has another one. */
uint64_t jit_clock_time(struct jit_clock *clock, struct profile *profile, bool is_live,
                        uint64_t time_ns);
