/* An Android app's later processes are the zygote's children, so they inherit no events. */
#pragma once

#include "perf/event_fds.h"

/** NULL unless the targets are an app's, and later processes are wanted. */
struct app_follower *app_follower_create(const struct targets *targets);
void app_follower_destroy(struct app_follower *follower);
/** Open the set's events on those that are new. One that fails is reported once, and left out. */
MUST_CHECK struct error *app_follower_refresh(struct app_follower *follower, struct event_set *set);
