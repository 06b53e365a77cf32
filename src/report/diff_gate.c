#include "report/diff_gate.h"

#include "base/text.h"

#include <inttypes.h>

#define MORE_DATA "record longer, or more runs with --repeat"

/* A doubling must be visible in the largest function, and in each with so many points. */
enum { MAJOR_POINTS = 20 };
/* With fewer, a function of that size cannot be told from its double, or may not even look major.
 */
enum { MIN_SAMPLES = 100 };

static bool exceeds(const struct diff *diff, double growth, double limit)
{
    /* 0.6 less 0.5 is not more than 10 points, whichever way the doubles round. */
    return limit >= 0 && diff_points(diff, growth) > limit + 1e-9;
}

const char *gate_whole_obstacle(const struct diff *diff)
{
    if (!diff->has_one_event)
        return "the inputs have different events";
    if (diff->scale == SCALE_COUNT)
        return "the inputs do not say how long they ran";
    if (diff->is_saturated)
        return "the target was busy all the time, so slower code would cost no more each second";
    return NULL;
}

static char *doubt_about_whole(const struct diff *diff)
{
    const char *obstacle = gate_whole_obstacle(diff);
    if (obstacle)
        return string_copy(obstacle);
    if (diff->whole.estimate.detectable > diff->whole.estimate.before)
        return string_copy("even a doubling of the whole cost would be within noise; " MORE_DATA);
    return NULL;
}

static char *doubt_about_doubling(const struct diff *diff, double limit)
{
    const struct diff_row *largest = NULL;
    vector_each (row, &diff->rows)
        if (!largest || row->growth.estimate.before > largest->growth.estimate.before)
            largest = row;
    if (!largest)
        return string_copy("the samples have no functions");
    vector_each (row, &diff->rows) {
        const struct change_estimate *change = &row->growth.estimate;
        bool is_major = row == largest || exceeds(diff, change->before, MAX(limit, MAJOR_POINTS));
        if (is_major && change->detectable > change->before && change->high > 0)
            return string_format("even a doubling of %s would be within noise; " MORE_DATA,
                                 row->name);
    }
    /* The cost of a run is known however small it is, so one that has collapsed has passed. */
    for (enum diff_side side = 0; side < (diff->scale == SCALE_RUN ? 1 : DIFF_SIDES); side++) {
        uint64_t samples = diff->sides[side].samples;
        if (samples < MIN_SAMPLES)
            return string_format("a function could have doubled unseen in %" PRIu64
                                 " sample%s; " MORE_DATA,
                                 samples, text_plural(samples));
    }
    return NULL;
}

static char *doubt_about_functions(const struct diff *diff, double limit)
{
    char *doubt = doubt_about_doubling(diff, limit);
    if (doubt)
        return doubt;
    vector_each (row, &diff->rows)
        if (exceeds(diff, row->growth.possible, limit))
            return string_format("%s may have grown by %.1f points, or only have had more to do; "
                                 "record a command that does a fixed amount of work",
                                 row->name, diff_points(diff, row->growth.possible));
    if (gate_whole_obstacle(diff) && !diff->reference.is_confirmed)
        return string_copy("there is no second function to measure the first by; "
                           "record a command that does a fixed amount of work");
    return NULL;
}

char *gate_describe_unsampled(const struct diff *diff)
{
    return string_format("%s, which has no samples, grew by %.1f%% of all CPU time%s",
                         hidden_time_name(diff->unsampled.kind), diff->unsampled.points,
                         diff->unsampled.is_filtered ? " (before the filters)" : "");
}

static bool unsampled_exceeds_whole(const struct diff *diff, struct gate_limits limits)
{
    return limits.whole >= 0 && diff->unsampled.whole_points > limits.whole;
}

static bool unsampled_exceeds(const struct diff *diff, struct gate_limits limits)
{
    return unsampled_exceeds_whole(diff, limits) ||
           (limits.function >= 0 && diff->unsampled.points > limits.function);
}

static void find_growth(struct gate *gate, const struct diff *diff, struct gate_limits limits)
{
    if (diff->scale != SCALE_COUNT && exceeds(diff, diff->whole.certain, limits.whole))
        vector_push(&gate->findings,
                    string_format("the whole cost grew by more than %g%%: by %.1f%%", limits.whole,
                                  diff_points(diff, diff->whole.certain)));
    if (diff->scale == SCALE_RUN && !diff->unsampled.is_filtered &&
        unsampled_exceeds_whole(diff, limits)) {
        OWNED_MEMORY char *cause = gate_describe_unsampled(diff);
        vector_push(&gate->findings, string_format("the whole cost grew by more than %g%%: %s",
                                                   limits.whole, cause));
    }
    vector_each (row, &diff->rows) {
        if (!exceeds(diff, row->growth.certain, limits.function))
            continue;
        struct diff_texts texts = diff_texts_of(diff, &row->growth.estimate);
        vector_push(&gate->findings,
                    string_format("grew by more than %g points, from %s to %s: %s", limits.function,
                                  texts.before, texts.after, row->name));
    }
}

static char *caveat_of(const struct gate *gate, const struct diff *diff, struct gate_limits limits)
{
    if (unsampled_exceeds(diff, limits)) {
        OWNED_MEMORY char *growth = gate_describe_unsampled(diff);
        return string_format("passed, but %s", growth);
    }
    double whole = diff_points(diff, diff->whole.estimate.detectable);
    if (limits.function >= 0 && gate->detectable > limits.function)
        return string_format("passed, but a function could have grown by %.1f points unseen",
                             gate->detectable);
    if (limits.whole >= 0 && whole > limits.whole)
        return string_format("passed, but the whole cost could have grown by %.1f%% unseen", whole);
    return NULL;
}

void gate_init(struct gate *gate, const struct diff *diff, struct gate_limits limits)
{
    *gate = (struct gate){.verdict = GATE_COULD_NOT_COMPARE};
    if (!gate_has_limit(limits))
        limits.function = 0;
    vector_each (row, &diff->rows)
        if (row->growth.estimate.before > 0 || row->growth.estimate.after > 0)
            gate->detectable =
                MAX(gate->detectable, diff_points(diff, row->growth.estimate.detectable));
    if (diff->problem) {
        gate->reason = string_copy(diff->problem);
        return;
    }
    find_growth(gate, diff, limits);
    if (gate->findings.count) {
        gate->verdict = GATE_REGRESSED;
        gate->reason = string_copy(gate->findings.items[0]);
        return;
    }
    /* It may be spread over many functions, or be more load. */
    if (!diff->unsampled.is_filtered && unsampled_exceeds(diff, limits))
        gate->reason = gate_describe_unsampled(diff);
    if (limits.function >= 0 && !gate->reason)
        gate->reason = doubt_about_functions(diff, limits.function);
    if (limits.whole >= 0 && !gate->reason)
        gate->reason = doubt_about_whole(diff);
    if (!gate->reason) {
        gate->verdict = GATE_PASSED;
        gate->caveat = caveat_of(gate, diff, limits);
    }
}

void gate_deinit(struct gate *gate)
{
    free(gate->reason);
    vector_each (finding, &gate->findings)
        free(*finding);
    vector_free(&gate->findings);
    free(gate->caveat);
}
