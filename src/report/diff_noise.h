/* Whether a change is more than noise. docs/diff.md gives the model and its reasons. */
#pragma once

#include "base/vector.h"

enum { DIFF_BLOCKS = 16, DIFF_MIN_RUNS_FOR_SPREAD = 5 };
enum diff_side { DIFF_BEFORE, DIFF_AFTER, DIFF_SIDES };

/** What a cost is counted in. */
enum diff_scale {
    SCALE_RUN,    /* one run of the same work */
    SCALE_SECOND, /* one second, of an unknown load */
    SCALE_COUNT,  /* one input, of an unknown length */
};

/** The functions that are taken to be unchanged, and a second set that could be so instead. */
enum reference { REFERENCE_BEST, REFERENCE_RIVAL, REFERENCES };

/** Of some samples: the sum of their costs, and of the squares of those. */
struct moments {
    double sum, squares;
};

/** What one function or call path cost in one run, in blocks of time. */
struct series {
    struct moments blocks[DIFF_BLOCKS];
};

/** One function, one call path or the whole, in one run. They come in arrays, by run. */
struct observation {
    double cost;
    double sampling;   /* the variance from sampling */
    double unevenness; /* the variance of its share of the cost, if blocks' speeds varied by 100% */
    double in_reference[REFERENCES]; /* the part of the cost that is in those functions */
};

struct noise_model {
    enum diff_scale scale;
    size_t runs[DIFF_SIDES];
    const struct observation *whole;
    double noise;        /* of a function from run to run, as a part of 1, where runs are too few */
    bool is_noise_floor; /* and also where they are enough */
    bool is_of_heap;     /* whose bytes do not follow the machine's speed */
    double scatter;      /* the same, as seen among the functions */
};

struct change_estimate {
    double before, after;
    double low, high;    /* of after less before */
    double detectable;   /* the smallest growth that would have been significant */
    bool is_significant; /* the interval leaves out 0 */
};

struct observation observation_of(const struct series *part, const struct series *whole);
/** Samples of the heap are independent, and the squares of @p part are their variances. */
struct observation observation_of_heap(const struct series *part, double interval);

static inline size_t noise_model_runs(const struct noise_model *model)
{
    return model->runs[DIFF_BEFORE] + model->runs[DIFF_AFTER];
}

double noise_mean_cost(const struct noise_model *model, const struct observation *part,
                       enum diff_side side);
/** The mean of both sides' shares. */
double noise_mean_share(const struct noise_model *model, const struct observation *part);
/** The standard error of the logarithm of the ratio of its shares. INFINITY if it has too little.
 */
double noise_ratio_error(const struct noise_model *model, const struct observation *part);
/**
 * How much @p count functions' self costs scatter between the sides beyond what is known of each,
 * as a relative standard deviation of one run. 0 where too few have enough samples to tell.
 */
double noise_scatter(const struct noise_model *model, const struct observation *selves,
                     size_t count);

/* In the estimates, @p risk is the chance that the interval misses. */

/** Of the share, from 0 to 1. */
struct change_estimate estimate_share(const struct noise_model *model,
                                      const struct observation *part, double risk);
/** Of the cost as it was measured. */
struct change_estimate estimate_cost(const struct noise_model *model,
                                     const struct observation *part, double risk);
/** Of the cost, with `after` corrected by how the functions of @p reference moved. */
struct change_estimate estimate_growth(const struct noise_model *model,
                                       const struct observation *part, enum reference reference,
                                       double risk);
