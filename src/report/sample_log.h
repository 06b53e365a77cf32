/* Every sample with its time, for views that a tally cannot serve. */
#pragma once

#include "report/tally.h"

struct logged_sample {
    uint64_t time_ns;
    struct weight weight;
    stack_id stack;
    thread_id thread;
    event_id event;
    uint32_t stop;
};

/** Set the profile of `by_event`, and leave the rest zero. */
struct sample_log {
    struct tally by_event;                /* for tally_measures() */
    VECTOR(struct logged_sample) samples; /* in the order in which they came */
};

void sample_log_add(struct sample_log *log, const struct sample *sample);
struct sink sample_log_sink(struct sample_log *log);
void sample_log_deinit(struct sample_log *log);

/** What a share of @p measure goes by: the period, or the count in a source without periods. */
static inline uint64_t measure_cost(const struct measure *measure, struct weight weight)
{
    return measure->total.period ? weight.period : weight.samples;
}
