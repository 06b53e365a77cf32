/* Whether a change is more than noise. docs/diff.md gives the model and its reasons. */
#pragma once

#include "base/vector.h"

enum { DIFF_BLOCKS = 16 };
enum diff_side { DIFF_BEFORE, DIFF_AFTER, DIFF_SIDES };

/** Of some samples: the sum of their costs, and of the squares of those. */
struct moments {
    double sum, squares;
};

/** What one function or call path cost in one run, in blocks of time. */
struct series {
    struct moments blocks[DIFF_BLOCKS];
};

/** One function or call path over the runs of one side. Zero has no run. */
struct evidence {
    double runs;
    /* Sums over the runs: */
    double value, value_squares, share;
    double sampling; /* the variance from sampling */
    double own;      /* the variance if its own speed varied by 100% */
    double shared;   /* the same for the speed of the machine */
};

/** Shares are from 0 to 1, and absolute costs in the event's unit. */
struct change_estimate {
    double before, after;
    double low, high;    /* of after less before */
    bool is_significant; /* the interval leaves out 0 */
};

struct comparison {
    struct evidence sides[DIFF_SIDES];
};

/** Add a run, in which @p part of @p whole belongs to this function. */
void evidence_add_run(struct evidence *evidence, const struct series *part,
                      const struct series *whole, bool is_absolute);

/** The mean of both sides' shares. */
double comparison_share(const struct comparison *comparison);
/**
 * How much the functions' self costs scatter between the sides beyond sampling, as a relative
 * standard deviation of one run. 0 where too few functions have enough samples to tell.
 */
double comparisons_scatter(const struct comparison *comparisons, size_t count);
/** @p noise is a relative standard deviation, and @p risk the chance that the interval misses. */
struct change_estimate comparison_estimate(const struct comparison *comparison, double noise,
                                           double risk);
