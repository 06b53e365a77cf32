#include "report/diff_weigh.h"

#include "report/statistics.h"

#include <math.h>

enum { MAX_PRUNINGS = 8 };

static double difference(const struct change_estimate *change)
{
    return change->after - change->before;
}

static double significant_growth(const struct change_estimate *change)
{
    return change->is_significant ? MAX(difference(change), 0) : 0;
}

static void mark_references(const struct weigher *weigher, struct observation *whole,
                            struct observation *selves, size_t function_count)
{
    size_t runs = noise_model_runs(&weigher->model);
    for (size_t run = 0; run < runs; run++) {
        for (enum reference reference = 0; reference < REFERENCES; reference++) {
            whole[run].in_reference[reference] = 0;
            for (size_t function = 0; function < function_count; function++) {
                struct observation *self = &selves[function * runs + run];
                bool is_member = references_have(&weigher->references, reference, function);
                self->in_reference[reference] = is_member ? self->cost : 0;
                whole[run].in_reference[reference] += self->in_reference[reference];
            }
        }
    }
}

static double factor_of(const struct noise_model *model, const struct observation *part)
{
    return noise_mean_cost(model, part, DIFF_AFTER) / noise_mean_cost(model, part, DIFF_BEFORE);
}

/*
 * A small change passes for agreement, and then makes the other members seem to have moved the
 * opposite way. If any member changed, drop the one that is furthest from the median.
 */
static bool prune_reference(struct weigher *weigher, const struct observation *selves,
                            size_t function_count)
{
    const struct noise_model *model = &weigher->model;
    if (weigher->references.count < 3)
        return false;
    OWNED_VECTOR VECTOR(size_t) members = {0};
    OWNED_VECTOR VECTOR(double) shifts = {0};
    double risk_rate = weigher_risk_rate(weigher, selves, function_count);
    double before = 0, after = 0;
    bool has_changed = false;
    for (size_t function = 0; function < function_count; function++) {
        if (!references_have(&weigher->references, REFERENCE_BEST, function))
            continue;
        const struct observation *part = selves + function * noise_model_runs(model);
        double risk = risk_rate * noise_mean_share(model, part);
        has_changed |= estimate_growth(model, part, REFERENCE_BEST, risk).is_significant;
        vector_push(&members, function);
        vector_push(&shifts, log(factor_of(model, part)));
        before += noise_mean_cost(model, part, DIFF_BEFORE);
        after += noise_mean_cost(model, part, DIFF_AFTER);
    }
    if (!has_changed)
        return false;
    double median = sort_for_median(shifts.items, shifts.count), max_distance = -1;
    size_t furthest = 0;
    vector_each (function, &members) {
        const struct observation *part = selves + *function * noise_model_runs(model);
        double distance =
            fabs(log(factor_of(model, part)) - median) * sqrt(noise_mean_share(model, part));
        furthest = distance > max_distance ? *function : furthest;
        max_distance = MAX(max_distance, distance);
    }
    const struct observation *part = selves + furthest * noise_model_runs(model);
    weigher->references.members[furthest] = 0;
    weigher->references.count--;
    weigher->references.factor = (after - noise_mean_cost(model, part, DIFF_AFTER)) /
                                 (before - noise_mean_cost(model, part, DIFF_BEFORE));
    return true;
}

void weigher_init(struct weigher *weigher, const struct diff *diff, struct observation *whole,
                  struct observation *selves, size_t function_count)
{
    *weigher = (struct weigher){
        .model = {.scale = diff->scale,
                  .runs = {diff->sides[DIFF_BEFORE].runs, diff->sides[DIFF_AFTER].runs},
                  .whole = whole,
                  .noise = diff->settings.noise,
                  .is_of_heap = diff->heap_interval,
                  .is_noise_floor = diff->settings.is_noise_given},
        .risk = 1 - diff->settings.confidence};
    weigher->whole = estimate_cost(&weigher->model, whole, weigher->risk);
    /* Nothing moves the bytes of all functions together but the program. */
    if (diff->heap_interval) {
        weigher->references =
            (struct references){.members = memory_new(function_count, 1), .factor = 1};
        return;
    }
    weigher->model.scatter = noise_scatter(&weigher->model, selves, function_count);
    /* The machine explains as much as would be noise in the whole cost. */
    double margin = weigher->whole.high - difference(&weigher->whole);
    double typical = hypot(weigher->whole.before, weigher->whole.after) / M_SQRT2;
    references_init(
        &weigher->references, &weigher->model, selves, function_count,
        (struct reference_settings){.is_level_known = diff->has_one_event && !diff->is_saturated,
                                    .max_drift = exp(margin / typical)});
    mark_references(weigher, whole, selves, function_count);
    for (int i = 0; i < MAX_PRUNINGS && prune_reference(weigher, selves, function_count); i++)
        mark_references(weigher, whole, selves, function_count);
}

void weigher_deinit(struct weigher *weigher)
{
    references_deinit(&weigher->references);
}

/*
 * Testing thousands at once must not find changes by luck. The risk is divided among them by
 * their shares, so that a long tail of rare functions does not blunt the test of the large ones.
 */
double weigher_risk_rate(const struct weigher *weigher, const struct observation *family,
                         size_t count)
{
    double shares = 0;
    for (size_t i = 0; i < count; i++)
        shares += noise_mean_share(&weigher->model, family + i * noise_model_runs(&weigher->model));
    return weigher->risk / MAX(shares, 1);
}

/* Only what holds by both readings is a verdict. The smaller change stands for the two. */
static struct change_estimate merge(struct change_estimate one, struct change_estimate other)
{
    struct change_estimate both = fabs(difference(&one)) <= fabs(difference(&other)) ? one : other;
    both.low = MIN(one.low, other.low);
    both.high = MAX(one.high, other.high);
    both.is_significant = both.low > 0 || both.high < 0;
    return both;
}

struct growth weigher_growth(const struct weigher *weigher, const struct observation *part,
                             double risk)
{
    const struct noise_model *model = &weigher->model;
    struct growth growth = {.estimate = estimate_growth(model, part, REFERENCE_BEST, risk)};
    growth.possible = significant_growth(&growth.estimate);
    if (weigher->references.has_rival) {
        struct change_estimate rival = estimate_growth(model, part, REFERENCE_RIVAL, risk);
        growth.possible = MAX(growth.possible, significant_growth(&rival));
        growth.estimate = merge(growth.estimate, rival);
    }
    /* If every function costs more each second, the load has risen or all of them are slower. */
    if (model->scale == SCALE_SECOND && significant_growth(&weigher->whole) > 0) {
        struct change_estimate rate = estimate_cost(model, part, risk);
        growth.possible = MAX(growth.possible, significant_growth(&rate));
    }
    growth.certain = significant_growth(&growth.estimate);
    return growth;
}

/* Drift can hide a change in the whole, but not the part of it that is found in functions. */
static struct growth whole_growth(const struct weigher *weigher, const struct observation *selves,
                                  size_t function_count)
{
    struct change_estimate whole = weigher->whole;
    double certain = significant_growth(&whole);
    if (weigher->model.scale == SCALE_RUN && !whole.is_significant) {
        double risk_rate = weigher_risk_rate(weigher, selves, function_count);
        double low = 0, change = 0, high = 0;
        for (size_t i = 0; i < function_count; i++) {
            const struct observation *part = selves + i * noise_model_runs(&weigher->model);
            double risk = risk_rate * noise_mean_share(&weigher->model, part);
            struct change_estimate own = weigher_growth(weigher, part, risk).estimate;
            low += own.is_significant ? own.low : 0;
            change += own.is_significant ? difference(&own) : 0;
            high += own.is_significant ? own.high : 0;
        }
        whole.low = low > 0 ? MIN(low, difference(&whole)) : whole.low;
        whole.high = high < 0 ? MAX(high, difference(&whole)) : whole.high;
        whole.is_significant = whole.low > 0 || whole.high < 0;
        certain = MAX(MIN(significant_growth(&whole), change), 0);
    }
    return (struct growth){.estimate = whole, .certain = certain, .possible = certain};
}

void weigher_summarise(const struct weigher *weigher, const struct observation *selves,
                       size_t function_count, struct diff *diff)
{
    diff->noise = MAX(weigher->model.noise, weigher->model.scatter);
    diff->reference.count = weigher->references.count;
    diff->reference.factor = weigher->references.factor;
    diff->reference.is_confirmed = weigher->references.is_confirmed;
    diff->whole = whole_growth(weigher, selves, function_count);
}
