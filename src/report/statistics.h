/* Medians and quantiles. */
#pragma once

#include <stddef.h>

/* The median of the square of a standard normal variable. */
#define NORMAL_MEDIAN_SQUARE 0.455

static inline double square(double value)
{
    return value * value;
}

/** Sort at least one value in place, and give the median. */
double sort_for_median(double *values, size_t count);
/** The values that are no outliers are at most `radius` from `median`. */
struct inliers {
    double median, radius;
};

/**
 * Of at least one value. The radius is so many robust standard @p deviations, or more if that
 * would make outliers of over a fifth of them.
 */
struct inliers inliers_of(const double *values, size_t count, double deviations);
/**
 * The distance from the mean, in standard errors, that Student's t exceeds with a chance of
 * @p risk, both tails together. @p degrees of freedom are at least 3, and may be INFINITY.
 */
double student_quantile(double risk, double degrees);
