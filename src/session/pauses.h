/*
 * When a session samples, under --delay and --control. An engine saves what it can during a pause,
 * but this decides what is kept.
 */
#pragma once

#include "profile/time_windows.h"

/** Zero has never paused. Times are by the recording's clock. */
struct pauses {
    bool has_paused, is_paused;
    uint64_t first_ns, last_ns; /* at which a pause began */
    uint64_t paused_ns;         /* in those that have ended */
    window_list sampled;
};

void pauses_set(struct pauses *pauses, bool is_paused, uint64_t now_ns);
/** Pass on the parts of @p sample that fall in no pause. */
void pauses_pass(const struct pauses *pauses, const struct profile *profile,
                 const struct sample *sample, const struct sink *sink);
/** Tell the readers of @p profile how much of its time has no samples. */
void pauses_describe(const struct pauses *pauses, struct profile *profile, uint64_t now_ns);
void pauses_deinit(struct pauses *pauses);
