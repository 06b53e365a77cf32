/* Which samples a reader looks at. */
#pragma once

#include "profile/shaper.h"
#include "report/time_filter.h"

/** Zero takes all. A sample must match every list that is not empty, in any one of its items. */
struct filter_settings {
    pattern_list events, comms;
    pattern_list modules; /* of the leaf: its path or its file name */
    pattern_list symbols; /* anywhere in the stack */
    VECTOR(int32_t) pids, tids, cpus;
    struct time_filter_settings times; /* for a struct time_filter, which samples pass first */
    pattern_list spans;                /* for a struct span_filter, which they pass next */
    uint64_t slower_than_ns;
    struct shape_settings shape; /* for a struct shaper, which they pass last */
};

bool filter_settings_accept_pid(const struct filter_settings *settings, int32_t pid);
void filter_settings_deinit(struct filter_settings *settings);

/** Set the first three fields, and leave the rest zero. */
struct filter {
    const struct filter_settings *settings;
    const struct profile *profile;
    struct names *names;
    VECTOR(uint8_t) by_event, by_thread, by_module, by_stack, by_routine;
};

bool filter_accepts(struct filter *filter, const struct sample *sample);
bool filter_accepts_thread(const struct filter *filter, const struct thread *thread);
void filter_deinit(struct filter *filter);
