#include "report/statistics.h"

#include "base/vector.h"

#include <math.h>

enum { BISECTIONS = 24, VALUES_PER_OUTLIER = 5 };

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

double sort_for_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

struct inliers inliers_of(const double *values, size_t count, double deviations)
{
    OWNED_MEMORY double *distances = memory_copy(values, count * sizeof *values);
    double median = sort_for_median(distances, count);
    for (size_t i = 0; i < count; i++)
        distances[i] = fabs(distances[i] - median);
    double radius = deviations * sort_for_median(distances, count) / sqrt(NORMAL_MEDIAN_SQUARE);
    return (struct inliers){
        .median = median, .radius = MAX(radius, distances[count - 1 - count / VALUES_PER_OUTLIER])};
}

static double normal_quantile(double risk)
{
    double low = 0, high = 10;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        *(erfc(middle / M_SQRT2) > risk ? &low : &high) = middle;
    }
    return high;
}

/* log(1 + t²/degrees) is nearly proportional to the square of a normal variable. */
double student_quantile(double risk, double degrees)
{
    double normal = normal_quantile(risk);
    if (isinf(degrees))
        return normal;
    return sqrt(degrees * expm1(square(normal) * (degrees - 1.5) / square(degrees - 1)));
}
