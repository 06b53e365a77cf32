/* Gives each wait its fields, and holds the stacks that later samples of waits refer to. */
#pragma once

#include "pipeline/raw_batch.h"

/** Zero is empty. */
struct wakers {
    struct map by_woken_tid; /* the low half of the sample's time, and its stack */
    struct map by_site;      /* the stop and the stack of a wait there */
};

/** For a resolved sample that has a wait record. False if it is a waker's, which goes no further.
 */
bool wakers_finish_sample(struct wakers *wakers, struct profile *profile, struct raw_sample *raw);
void wakers_deinit(struct wakers *wakers);
