/* Which stretches of time a reader looks at. A wait is cut to them. */
#pragma once

#include "profile/time_windows.h"

enum time_base {
    TIME_NOT_GIVEN,
    TIME_BY_CLOCK,     /* the recording's */
    TIME_ELAPSED,      /* from where the first sample begins */
    TIME_UNIX_SECONDS, /* a number too large for any other clock than the wall's */
    TIME_BY_WALL_CLOCK,
    TIME_OF_DAY, /* in UTC */
};

struct moment {
    uint64_t ns;
    enum time_base base;
};

struct time_range_option {
    struct moment start, end;
};

typedef VECTOR(struct time_range_option) time_range_options;

/** Zero takes all. A time must be in a range of each list that is not empty. */
struct time_filter_settings {
    time_range_options by_clock, elapsed;
    struct time_range_option by_wall_clock;
};

static inline bool time_filter_is_set(const struct time_filter_settings *settings)
{
    return settings->by_clock.count || settings->elapsed.count ||
           settings->by_wall_clock.start.base || settings->by_wall_clock.end.base;
}

/** For one input. Set the first two fields, and leave the rest zero. */
struct time_filter {
    const struct time_filter_settings *settings;
    const struct profile *profile;
    window_list windows; /* by the clock */
    bool has_begun;
    bool lacks_wall_clock; /* a range needs it, and the input does not say when it began */
};

/** Pass on each part of @p sample that is in a window. False if there is none. */
bool time_filter_pass(struct time_filter *filter, const struct sample *sample,
                      const struct sink *sink);
/** From the start of the first window to the last instant of the last, once @p sample has come. */
struct time_window time_filter_extent(struct time_filter *filter, const struct sample *sample);
/** Whether any of @p span is in a window. */
bool time_filter_touches(struct time_filter *filter, const struct time_span *span);
void time_filter_deinit(struct time_filter *filter);
