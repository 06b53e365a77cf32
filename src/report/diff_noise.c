#include "report/diff_noise.h"

#include <math.h>

/* How much more the machine's speed varies than one function's own. */
#define MACHINE_NOISE_FACTOR 3.0
/* The median of the square of a standard normal variable. */
#define MEDIAN_SQUARE 0.455
/* Only a function whose sampling error is below this part of its cost can show scatter. */
#define SCATTER_MOST_ERROR 0.25

enum { SCATTER_LEAST_FUNCTIONS = 7, BISECTIONS = 40 };

static double square(double value)
{
    return value * value;
}

static struct moments series_total(const struct series *series)
{
    struct moments total = {0};
    for (size_t i = 0; i < DIFF_BLOCKS; i++) {
        total.sum += series->blocks[i].sum;
        total.squares += series->blocks[i].squares;
    }
    return total;
}

void evidence_add_run(struct evidence *evidence, const struct series *part,
                      const struct series *whole, bool is_absolute)
{
    struct moments all = series_total(whole);
    double cost = series_total(part).sum, share = cost / all.sum;
    /*
     * As if one more sample could have gone either way: seeing none does not prove none. Where
     * samples differ in cost, it is one like those that make up most of the cost.
     */
    double sampling = square(all.squares / all.sum), unevenness = 0;
    for (size_t i = 0; i < DIFF_BLOCKS; i++) {
        struct moments mine = part->blocks[i], block = whole->blocks[i];
        if (block.sum <= 0)
            continue;
        /* Samples are evenly spaced, so chance acts within a block and not between blocks. */
        double local = mine.sum / block.sum;
        double chance =
            mine.squares * square(1 - local) + (block.squares - mine.squares) * square(local);
        /* A block's own share hides one degree of freedom: all of it, with one sample. */
        double hidden = block.squares / square(block.sum);
        sampling += chance + hidden * block.squares * share * (1 - share);
        unevenness += square(mine.sum - share * block.sum) - chance;
    }
    double value = is_absolute ? cost : share, scale = is_absolute ? 1 : square(all.sum);
    evidence->runs++;
    evidence->share += share;
    evidence->value += value;
    evidence->value_squares += square(value);
    evidence->sampling += sampling / scale;
    evidence->own += square(is_absolute ? cost : share * (1 - share));
    evidence->shared +=
        square(MACHINE_NOISE_FACTOR) * (is_absolute ? square(cost) : MAX(unevenness, 0) / scale);
}

static double mean_of(const struct evidence *evidence)
{
    return evidence->value / evidence->runs;
}

/* Several runs show their spread, but a few can agree by luck: the model stays as a floor. */
static double variance_of_mean(const struct evidence *evidence, double noise)
{
    double runs = evidence->runs;
    double modelled =
        (evidence->sampling + square(noise) * (evidence->own + evidence->shared)) / runs;
    double seen =
        runs > 1 ? (evidence->value_squares - runs * square(mean_of(evidence))) / (runs - 1) : 0;
    return MAX(modelled, seen) / runs;
}

double comparison_share(const struct comparison *comparison)
{
    const struct evidence *sides = comparison->sides;
    return (sides[0].share / sides[0].runs + sides[1].share / sides[1].runs) / 2;
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Most functions did not change, so the median one shows the noise, whatever the others did. */
double comparisons_scatter(const struct comparison *comparisons, size_t count)
{
    OWNED_VECTOR VECTOR(double) ratios = {0};
    OWNED_VECTOR VECTOR(double) variances = {0};
    for (const struct comparison *at = comparisons; at < comparisons + count; at++) {
        const struct evidence *before = &at->sides[DIFF_BEFORE], *after = &at->sides[DIFF_AFTER];
        if (before->value <= 0 || after->value <= 0)
            continue;
        double variance =
            before->sampling / square(before->value) + after->sampling / square(after->value);
        if (variance > square(SCATTER_MOST_ERROR))
            continue;
        vector_push(&ratios, log(mean_of(after) / mean_of(before)));
        vector_push(&variances, variance);
    }
    if (ratios.count < SCATTER_LEAST_FUNCTIONS)
        return 0;
    /* When one function grows, the shares of all others fall by one factor. That is not noise. */
    OWNED_MEMORY double *excess = memory_copy(ratios.items, ratios.count * sizeof *excess);
    double common = median(excess, ratios.count);
    for (size_t i = 0; i < ratios.count; i++)
        excess[i] = square(ratios.items[i] - common) / MEDIAN_SQUARE - variances.items[i];
    double variance = median(excess, ratios.count);
    double inverse_runs = 1 / comparisons->sides[0].runs + 1 / comparisons->sides[1].runs;
    return sqrt(MAX(variance, 0) / inverse_runs);
}

/* The distance from the mean, in standard deviations, that is exceeded with a chance of @p risk. */
static double normal_bound(double risk)
{
    double low = 0, high = 10;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        *(erfc(middle / M_SQRT2) > risk ? &low : &high) = middle;
    }
    return high;
}

struct change_estimate comparison_estimate(const struct comparison *comparison, double noise,
                                           double risk)
{
    const struct evidence *before = &comparison->sides[DIFF_BEFORE];
    const struct evidence *after = &comparison->sides[DIFF_AFTER];
    double change = mean_of(after) - mean_of(before);
    double margin =
        normal_bound(risk) * sqrt(variance_of_mean(before, noise) + variance_of_mean(after, noise));
    return (struct change_estimate){mean_of(before), mean_of(after), change - margin,
                                    change + margin, fabs(change) > margin};
}
