/* --in-span: the times of each thread that a reader looks at, and the spans that it shows. */
#pragma once

#include "report/filter.h"

/** Zero takes all. */
struct span_filter {
    bool is_set;
    struct map by_tid; /* an index of `windows`, plus one */
    VECTOR(window_list) windows;
};

struct span_input {
    size_t end; /* of its spans among the profile's */
    uint64_t shift_ns;
};

typedef VECTOR(struct span_input) span_inputs;

/** Choose among the profile's spans. The error says that none has a wanted name. */
MUST_CHECK struct error *span_filter_init(struct span_filter *filter,
                                          const struct filter_settings *settings,
                                          struct profile *profile);
/** Pass on each part of @p sample that is in a chosen span of its thread. False if there is none.
 */
bool span_filter_pass(const struct span_filter *filter, const struct profile *profile,
                      const struct sample *sample, const struct sink *sink);
/**
 * Leave @p profile the spans of the threads that @p threads takes, within chosen ones. They get
 * their pids, and are put on one clock and in order.
 */
void span_filter_keep(const struct span_filter *filter, const struct filter *threads,
                      const span_inputs *inputs, struct profile *profile);
void span_filter_deinit(struct span_filter *filter);
