#include "report/diff_noise.h"

#include "report/statistics.h"

#include <math.h>

/* Multiples of the noise: how much the machine's speed varies from run to run, */
#define MACHINE_NOISE_FACTOR 3.0
/* and what sets a function's two sides apart however many runs they have, such as its address. */
#define BIAS_NOISE_FACTOR 0.25
/* Of what consecutive runs have in common, the part that all runs of a side are taken to share. */
#define SLOW_PART 0.5
/* A run counts as if it were at most so many standard deviations from the median. */
#define WINSOR_DEVIATIONS 2.0
/* Only a function whose ratio has a smaller error can tell of the others. */
#define MAX_RATIO_ERROR 0.25
/* What is left of a reference without the function under test must be this part of it. */
#define MIN_REFERENCE_REST 0.1

enum { SCATTER_MIN_FUNCTIONS = 7, CORRECTION_STEPS = 4 };

/** The runs of one side. */
struct side_runs {
    const struct observation *part, *whole;
    size_t count;
};

/** Sums over the deviations of consecutive runs from their mean. */
struct spread {
    double squares, lag_products, last;
};

struct mean {
    double value, variance;
    double welch_term; /* the square of the variance's measured part, per degree of freedom */
    double runs;
};

/** How to take out what moves all functions together. */
struct correction {
    enum reference reference;
    bool leaves_out_part; /* a function is no reference for itself */
    double strength;      /* from 0, not at all, to 1 */
    bool winsorises;
};

static struct moments series_total(const struct series *series)
{
    struct moments total = {0};
    for (size_t i = 0; i < DIFF_BLOCKS; i++) {
        total.sum += series->blocks[i].sum;
        total.squares += series->blocks[i].squares;
    }
    return total;
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

struct observation observation_of(const struct series *part, const struct series *whole)
{
    struct moments all = series_total(whole);
    double cost = series_total(part).sum, share = ratio(cost, all.sum);
    /*
     * As if one more sample could have gone either way: seeing none does not prove none. Where
     * samples differ in cost, it is one like those that make up most of the cost.
     */
    double sampling = square(ratio(all.squares, all.sum)), unevenness = 0;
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
    return (struct observation){
        .cost = cost, .sampling = sampling, .unevenness = MAX(unevenness, 0)};
}

struct observation observation_of_heap(const struct series *part, double interval)
{
    struct moments total = series_total(part);
    return (struct observation){.cost = total.sum, .sampling = total.squares + square(interval)};
}

static struct side_runs side_of(const struct noise_model *model, const struct observation *part,
                                enum diff_side side)
{
    size_t first = side == DIFF_AFTER ? model->runs[DIFF_BEFORE] : 0;
    return (struct side_runs){
        .part = part + first, .whole = model->whole + first, .count = model->runs[side]};
}

/* The whole has no sampling error but that of one sample more or less. */
static double sample_cost(const struct observation *whole)
{
    return sqrt(whole->sampling);
}

static void spread_add(struct spread *spread, double deviation)
{
    spread->squares += square(deviation);
    spread->lag_products += deviation * spread->last;
    spread->last = deviation;
}

/** Variances of one run. */
struct variances {
    double modelled;
    double resolution; /* of one sample more or less, which equal counts can hide */
    double own;        /* if the function's own speed varied by 100% */
};

/* A few runs can agree by luck, so the model stays as their floor. Enough runs replace it. */
static struct mean mean_of(const struct noise_model *model, double value, size_t count,
                           struct spread spread, struct variances run)
{
    double runs = count, seen = count > 1 ? spread.squares / (runs - 1) : 0;
    if (count < DIFF_MIN_RUNS_FOR_SPREAD)
        return (struct mean){
            .value = value, .variance = MAX(run.modelled, seen) / runs, .runs = runs};
    double measured = MAX(seen, run.resolution);
    if (model->is_noise_floor)
        measured = MAX(measured, square(model->noise) * run.own);
    /* What consecutive runs have in common is slow, and more runs do not average it out. */
    double by_chance = seen / sqrt(runs) / 2;
    double slow = MAX(spread.lag_products / (runs - 1) - by_chance, 0);
    double bias = run.own * (square(BIAS_NOISE_FACTOR * model->noise) / DIFF_SIDES +
                             square(model->scatter) / runs);
    return (struct mean){.value = value,
                         .variance = measured / runs + SLOW_PART * slow + bias,
                         .welch_term = square(measured / runs) / (runs - 1),
                         .runs = runs};
}

double noise_mean_cost(const struct noise_model *model, const struct observation *part,
                       enum diff_side side)
{
    struct side_runs runs = side_of(model, part, side);
    double sum = 0;
    for (size_t i = 0; i < runs.count; i++)
        sum += runs.part[i].cost;
    return sum / runs.count;
}

static double side_share(struct side_runs runs)
{
    double sum = 0;
    for (size_t i = 0; i < runs.count; i++)
        sum += ratio(runs.part[i].cost, runs.whole[i].cost);
    return sum / runs.count;
}

double noise_mean_share(const struct noise_model *model, const struct observation *part)
{
    return (side_share(side_of(model, part, DIFF_BEFORE)) +
            side_share(side_of(model, part, DIFF_AFTER))) /
           2;
}

static struct mean mean_share(const struct noise_model *model, const struct observation *part,
                              enum diff_side side)
{
    struct side_runs runs = side_of(model, part, side);
    double share = side_share(runs), noise = MAX(model->noise, model->scatter);
    struct spread spread = {0};
    struct variances run = {.own = square(share * (1 - share))};
    for (size_t i = 0; i < runs.count; i++) {
        const struct observation *at = &runs.part[i];
        double divisor = square(runs.whole[i].cost) * runs.count;
        spread_add(&spread, ratio(at->cost, runs.whole[i].cost) - share);
        run.modelled +=
            ratio(at->sampling + square(MACHINE_NOISE_FACTOR * noise) * at->unevenness, divisor);
        run.resolution += ratio(runs.whole[i].sampling, divisor);
    }
    run.modelled += square(noise) * run.own;
    return mean_of(model, share, runs.count, spread, run);
}

static double reference_cost(struct side_runs runs, size_t run, struct correction correction)
{
    double own = correction.leaves_out_part ? runs.part[run].in_reference[correction.reference] : 0;
    return MAX(runs.whole[run].in_reference[correction.reference] - own, 0);
}

static double mean_reference(struct side_runs runs, struct correction correction)
{
    double sum = 0;
    for (size_t i = 0; i < runs.count; i++)
        sum += reference_cost(runs, i, correction);
    return sum / runs.count;
}

/*
 * A loop that falls in step with the sampling spoils a function's cost in one run, and leaves the
 * whole as it was. Pull such values in, and give the part of them that stayed.
 */
static double winsorise(double *values, size_t count, double sampling)
{
    struct inliers inliers = inliers_of(values, count, WINSOR_DEVIATIONS);
    double radius = MAX(inliers.radius, sqrt(sampling)), stayed = 0;
    for (double *value = values; value < values + count; value++) {
        stayed += fabs(*value - inliers.median) <= radius;
        *value = MIN(MAX(*value, inliers.median - radius), inliers.median + radius);
    }
    return stayed / count;
}

/* The reference is a control variate: each run's cost is taken less what the reference predicts. */
static struct mean mean_cost(const struct noise_model *model, const struct observation *part,
                             enum diff_side side, struct correction correction)
{
    struct side_runs runs = side_of(model, part, side);
    double cost = noise_mean_cost(model, part, side), strength = correction.strength;
    double reference = mean_reference(runs, correction), noise = MAX(model->noise, model->scatter);
    double rest = MAX(noise_mean_cost(model, model->whole, side) - cost, reference);
    /* A sample that the function gains by chance is one that the rest loses. */
    double leverage = strength * ratio(cost, rest);
    OWNED_MEMORY double *values = memory_new(runs.count, sizeof *values);
    double sampling = 0;
    struct variances run = {.own = square(cost)};
    for (size_t i = 0; i < runs.count; i++) {
        const struct observation *at = &runs.part[i];
        double excess = ratio(reference_cost(runs, i, correction) - reference, reference);
        values[i] = at->cost - strength * cost * excess;
        sampling += at->sampling / runs.count;
        double of_reference = square(strength * cost) *
                              ratio(sample_cost(&runs.whole[i]), reference) *
                              (1 - ratio(reference, rest));
        double of_phases =
            square(MACHINE_NOISE_FACTOR * noise * (strength + leverage)) * at->unevenness;
        run.modelled +=
            (at->sampling * square(1 + leverage) + of_reference + of_phases) / runs.count;
        run.resolution += (model->is_of_heap ? at : &runs.whole[i])->sampling / runs.count;
    }
    double machine = model->is_of_heap ? 0 : MACHINE_NOISE_FACTOR * model->noise;
    run.modelled += run.own * (square(noise) + square(machine * (1 - strength)));
    double stayed = correction.winsorises ? winsorise(values, runs.count, sampling) : 1, mean = 0;
    for (size_t i = 0; i < runs.count; i++)
        mean += values[i] / runs.count;
    struct spread spread = {0};
    for (size_t i = 0; i < runs.count; i++)
        spread_add(&spread, (values[i] - mean) / stayed);
    return mean_of(model, MAX(mean, 0), runs.count, spread, run);
}

double noise_ratio_error(const struct noise_model *model, const struct observation *part)
{
    struct mean before = mean_share(model, part, DIFF_BEFORE);
    struct mean after = mean_share(model, part, DIFF_AFTER);
    if (before.value <= 0 || after.value <= 0)
        return INFINITY;
    double error =
        sqrt(before.variance / square(before.value) + after.variance / square(after.value));
    return error <= MAX_RATIO_ERROR + 2 * model->scatter ? error : INFINITY;
}

/* Most functions did not change, so the median one shows the noise, whatever the others did. */
double noise_scatter(const struct noise_model *model, const struct observation *selves,
                     size_t count)
{
    const struct noise_model known = {.runs = {model->runs[DIFF_BEFORE], model->runs[DIFF_AFTER]},
                                      .whole = model->whole};
    OWNED_VECTOR VECTOR(double) ratios = {0};
    OWNED_VECTOR VECTOR(double) variances = {0};
    for (size_t i = 0; i < count; i++) {
        const struct observation *part = selves + i * noise_model_runs(model);
        double error = noise_ratio_error(&known, part);
        if (isinf(error))
            continue;
        vector_push(&ratios, log(side_share(side_of(model, part, DIFF_AFTER)) /
                                 side_share(side_of(model, part, DIFF_BEFORE))));
        vector_push(&variances, square(error));
    }
    if (ratios.count < SCATTER_MIN_FUNCTIONS)
        return 0;
    /* When one function grows, the shares of all others fall by one factor. That is not noise. */
    OWNED_MEMORY double *excess = memory_copy(ratios.items, ratios.count * sizeof *excess);
    double common = sort_for_median(excess, ratios.count);
    for (size_t i = 0; i < ratios.count; i++)
        excess[i] = square(ratios.items[i] - common) / NORMAL_MEDIAN_SQUARE - variances.items[i];
    double variance = sort_for_median(excess, ratios.count);
    return sqrt(MAX(variance, 0) /
                (1.0 / model->runs[DIFF_BEFORE] + 1.0 / model->runs[DIFF_AFTER]));
}

/* Welch's test. */
static struct change_estimate compare_means(struct mean before, struct mean after, double risk)
{
    double variance = before.variance + after.variance;
    double welch_terms = before.welch_term + after.welch_term;
    double quantile =
        student_quantile(risk, welch_terms > 0 ? square(variance) / welch_terms : INFINITY);
    double change = after.value - before.value, margin = quantile * sqrt(variance);
    /* Had it not shrunk, it would vary as before; and had it grown, it would vary more. */
    double if_same = before.variance + before.variance * before.runs / after.runs;
    double detectable = after.value < before.value / 2 ? quantile * sqrt(if_same) : margin;
    detectable *= sqrt(1 + MIN(ratio(detectable, 2 * MAX(before.value, after.value)), 1));
    return (struct change_estimate){.before = before.value,
                                    .after = after.value,
                                    .low = change - margin,
                                    .high = change + margin,
                                    .detectable = detectable,
                                    .is_significant = fabs(change) > margin};
}

struct change_estimate estimate_share(const struct noise_model *model,
                                      const struct observation *part, double risk)
{
    struct change_estimate change = compare_means(mean_share(model, part, DIFF_BEFORE),
                                                  mean_share(model, part, DIFF_AFTER), risk);
    change.low = MAX(change.low, -1);
    change.high = MIN(change.high, 1);
    return change;
}

/* The logarithm of the factor by which the reference moved. */
static double reference_shift(const struct noise_model *model, const struct observation *part,
                              struct correction correction)
{
    return log(mean_reference(side_of(model, part, DIFF_AFTER), correction) /
               mean_reference(side_of(model, part, DIFF_BEFORE), correction));
}

/* @p drift is the standard deviation of the machine's speed between the sides. */
static void corrected_means(const struct noise_model *model, const struct observation *part,
                            struct correction correction, double drift, struct mean *means)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        means[side] = mean_cost(model, part, side, correction);
    struct mean *after = &means[DIFF_AFTER];
    double factor = correction.strength > 0
                        ? exp(-correction.strength * reference_shift(model, part, correction))
                        : 1;
    after->value *= factor;
    after->variance *= square(factor);
    after->welch_term *= square(square(factor));
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        means[side].variance +=
            square((1 - correction.strength) * drift * means[side].value) / DIFF_SIDES;
}

struct change_estimate estimate_cost(const struct noise_model *model,
                                     const struct observation *part, double risk)
{
    struct mean means[DIFF_SIDES];
    corrected_means(model, part, (struct correction){.strength = 0},
                    model->is_of_heap ? 0 : model->noise, means);
    return compare_means(means[DIFF_BEFORE], means[DIFF_AFTER], risk);
}

static bool has_reference(const struct noise_model *model, const struct observation *part,
                          struct correction correction)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        struct side_runs runs = side_of(model, part, side);
        double all = mean_reference(runs, (struct correction){.reference = correction.reference});
        if (mean_reference(runs, correction) <= MIN_REFERENCE_REST * all)
            return false;
    }
    return true;
}

/* The reference has noise of its own, so on a steady machine a weak correction is the better. */
static struct change_estimate estimate_less_drift(const struct noise_model *model,
                                                  const struct observation *part,
                                                  struct correction correction, double risk)
{
    double drift =
        hypot(reference_shift(model, part, correction), BIAS_NOISE_FACTOR * model->noise);
    struct mean best[DIFF_SIDES] = {{.variance = INFINITY}};
    for (int step = 0; step <= CORRECTION_STEPS; step++) {
        struct mean means[DIFF_SIDES];
        correction.strength = (double)step / CORRECTION_STEPS;
        corrected_means(model, part, correction, drift, means);
        if (means[0].variance + means[1].variance < best[0].variance + best[1].variance)
            memcpy(best, means, sizeof best);
    }
    struct change_estimate change = compare_means(best[DIFF_BEFORE], best[DIFF_AFTER], risk);
    /* The others may have changed, and not the machine: a cost must itself have moved that way. */
    correction.strength = 0;
    double measured = mean_cost(model, part, DIFF_AFTER, correction).value -
                      mean_cost(model, part, DIFF_BEFORE, correction).value;
    if (measured * (change.after - change.before) <= 0) {
        change.low = MIN(change.low, measured);
        change.high = MAX(change.high, measured);
        change.is_significant = false;
    }
    return change;
}

struct change_estimate estimate_growth(const struct noise_model *model,
                                       const struct observation *part, enum reference reference,
                                       double risk)
{
    struct correction correction = {
        .reference = reference, .leaves_out_part = true, .strength = 1, .winsorises = true};
    if (model->scale != SCALE_RUN)
        correction.leaves_out_part = has_reference(model, part, correction);
    if (!has_reference(model, part, correction))
        return estimate_cost(model, part, risk);
    if (model->scale == SCALE_RUN)
        return estimate_less_drift(model, part, correction, risk);
    struct mean means[DIFF_SIDES];
    corrected_means(model, part, correction, 0, means);
    return compare_means(means[DIFF_BEFORE], means[DIFF_AFTER], risk);
}
