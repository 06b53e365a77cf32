/* Which stretches of time a reader looks at. A wait is cut to them. */
#pragma once

#include "profile/profile.h"

struct time_window {
    uint64_t start_ns, end_ns;
    bool has_start, has_end, includes_end;
};

typedef VECTOR(struct time_window) window_list;

/** Zero takes all. A time must be in a window of each list that is not empty. */
struct time_filter_settings {
    window_list by_clock;
    window_list elapsed; /* from where the first sample begins */
};

static inline bool time_filter_is_set(const struct time_filter_settings *settings)
{
    return settings->by_clock.count || settings->elapsed.count;
}

/** For one input. Set the first two fields, and leave the rest zero. */
struct time_filter {
    const struct time_filter_settings *settings;
    const struct profile *profile;
    window_list windows; /* by the clock, in order and apart */
    bool has_begun;
};

/** Pass on each part of @p sample that is in a window. False if there is none. */
bool time_filter_pass(struct time_filter *filter, const struct sample *sample,
                      const struct sink *sink);
void time_filter_deinit(struct time_filter *filter);
