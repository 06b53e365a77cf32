/* Stretches of time, and the samples within them. A wait is cut to them. */
#pragma once

#include "profile/profile.h"

struct time_window {
    uint64_t start_ns, end_ns;
    bool includes_end;
};

typedef VECTOR(struct time_window) window_list;

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return a + MIN(b, UINT64_MAX - a);
}

/** `perf record --off-cpu` adds up waits, and stamps the sums with the end of all time. */
static inline bool sample_has_time(uint64_t time_ns)
{
    return time_ns && time_ns >> 32 != UINT32_MAX;
}

/** The time that a wait lasted, or the instant of any other sample. */
struct time_window window_of(const struct profile *profile, const struct sample *sample);
/** Append what @p a and @p b share, if anything. */
void windows_add_overlap(window_list *windows, struct time_window a, struct time_window b);
/** Put them in order, and join those that overlap. The functions below need that. */
void windows_join(window_list *windows);
/** Whether any has a part of the time from @p start_ns to @p end_ns. */
bool windows_touch(const window_list *windows, uint64_t start_ns, uint64_t end_ns);
/** Pass on each part of @p sample that is in a window. False if there is none. */
bool windows_pass(const window_list *windows, const struct profile *profile,
                  const struct sample *sample, const struct sink *sink);
