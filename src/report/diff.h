/* What changed between two sets of runs, by function and by call path. */
#pragma once

#include "report/diff_result.h"

/** A change as people read it, with its units. */
struct diff_texts {
    char before[32], after[32], change[32], low[32], high[32];
};

/** Each side needs a run. The diff holds no pointer into them. */
void diff_init(struct diff *diff, const struct diff_runs *runs,
               const struct diff_settings *settings);
void diff_deinit(struct diff *diff);

/** A cost of a struct growth, in percent of the whole cost before. */
double diff_points(const struct diff *diff, double cost);
/** "grew", "shrank", "unclear" or "noise". */
const char *growth_verdict(const struct growth *growth);
/** Of the estimate of a struct growth. */
struct diff_texts diff_texts_of(const struct diff *diff, const struct change_estimate *change);
