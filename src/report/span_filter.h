/* --in-span: the times of each thread that a reader looks at, and the spans that it shows. */
#pragma once

#include "report/filter.h"

/** Zero takes all. */
struct span_filter {
    bool is_set;
    struct map by_tid; /* an index of `windows`, plus one */
    VECTOR(window_list) windows;
};

/** Choose among the profile's spans. The error says that none has a wanted name. */
MUST_CHECK struct error *span_filter_init(struct span_filter *filter,
                                          const struct filter_settings *settings,
                                          struct profile *profile);
/** Pass on each part of @p sample that is in a chosen span of its thread. False if there is none.
 */
bool span_filter_pass(const struct span_filter *filter, const struct profile *profile,
                      const struct sample *sample, const struct sink *sink);
/** Whether @p span is within a chosen one. */
bool span_filter_holds(const struct span_filter *filter, const struct time_span *span);
void span_filter_deinit(struct span_filter *filter);
