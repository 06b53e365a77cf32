/* One recording, ready for a fleet: its samples added up by function stack and stretch of time. */
#pragma once

#include "profile/profile.h"

enum { BATCH_STEP_SECONDS = 10 };

typedef VECTOR(const char *) label_list; /* each is KEY=VALUE */

/** Refuse a label that could not be asked for later. */
MUST_CHECK struct error *label_check(const char *text);

struct batch_key {
    uint32_t time; /* the Unix time at which its stretch begins */
    event_id event;
    thread_id thread; /* without a tid */
    stack_id stack;   /* one frame for each function */
    uint32_t stop;
};

struct batch_counts {
    uint64_t samples, period;
    uint32_t weight; /* how many like it the fleet is expected to have had */
};

struct batch {
    struct profile profile;
    ROW_SET(struct batch_key) keys;
    VECTOR(struct batch_counts) counts; /* by key */
    uint64_t id; /* the same for every copy of the recording, and for every prefix with a sample */
    uint64_t first_wall_ns, last_wall_ns;
    const char *host;
    const label_list *labels;
};

/** @p host is NULL for the one in the recording. It and @p labels must outlive the batch. */
MUST_CHECK struct error *batch_init(struct batch *batch, const char *path, const char *host,
                                    const label_list *labels);
void batch_deinit(struct batch *batch);
