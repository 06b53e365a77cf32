#include "report/diff_unsampled.h"

#include "base/clock.h"
#include "profile/perf_event.h"
#include "report/statistics.h"

#include <math.h>

/* The kernel splits CPU time between itself and user space at its ticks, at most this far apart. */
#define TICK_NS (10.0 * NS_PER_MS)
/* A recording leaves out unsampled time of less than this. */
#define RESOLUTION_NS (50.0 * NS_PER_MS)
/* The machine's speed varies by this many times a function's noise. */
#define MACHINE_NOISE 3
/* The part of the wall time from which slower code shows as less work done. */
#define SATURATION 0.75

/* The sums over the inputs of one side. Times are in nanoseconds. */
struct side_usage {
    double units; /* runs or seconds, as the scale has it */
    double inputs, runs, samples;
    double wall, cpu, missing, hidden[HIDDEN_BLOCKED];
    double squares; /* of each input's missing time in one unit, weighted by its units */
};

static bool measures_cpu_time(const struct diff_input *input)
{
    const struct profile *profile = diff_input_profile(input);
    for (event_id id = 1; id < profile->events.count; id++)
        if (measure_has(input->measure, id) &&
            event_stands_for_cpu_time(&profile->events.items[id]))
            return true;
    return false;
}

/* The runs from @p first to before @p end are those that were kept of one input. */
static void add_input(struct side_usage *side, const struct diff_run *first,
                      const struct diff_run *end, enum diff_scale scale)
{
    const struct diff_input *input = first->input;
    struct target_usage usage = target_usage_load(diff_input_profile(input));
    if (!usage.samples || !usage.wall_ns || !measures_cpu_time(input))
        return;
    double kept = 0;
    for (const struct diff_run *run = first; run < end; run++)
        kept += run->count;
    /* The usage includes the outliers, and may lack some of the recordings that `cat` joined. */
    double part = kept / input->runs->log.samples.count * input->unfiltered_samples / usage.samples;
    double units =
        scale == SCALE_RUN ? (double)(end - first) : part * usage.wall_ns / NS_PER_SECOND;
    if (units <= 0)
        return;
    side->units += units;
    side->inputs++;
    side->runs += end - first;
    side->samples += part * usage.samples;
    side->wall += part * usage.wall_ns;
    side->cpu += part * usage.cpu_ns;
    side->missing += part * usage.missing_ns;
    side->squares += square(part * usage.missing_ns) / units;
    for (enum hidden_time kind = 0; kind < HIDDEN_BLOCKED; kind++)
        side->hidden[kind] += part * usage.hidden_ns[kind];
}

static double sampled_cost(const struct side_usage *side)
{
    return MAX(side->cpu - side->missing, 0) / side->units;
}

/* Of the side's mean, if that is truly @p level. A recording has one usage for all of its runs. */
static double variance_of(const struct side_usage *side, double level, double noise)
{
    double sampling =
        TICK_NS * side->missing * sampled_cost(side) / MAX(side->cpu, 1) / side->units;
    double model = sampling + square(MACHINE_NOISE * noise * level) / side->runs;
    double spread = side->squares / side->units - square(side->missing / side->units);
    return square(noise * level) + MAX(model, side->inputs > 1 ? spread / (side->inputs - 1) : 0);
}

static enum hidden_time most_grown(const struct side_usage *before, const struct side_usage *after)
{
    enum hidden_time most = 0;
    double growths[HIDDEN_BLOCKED];
    for (enum hidden_time kind = 0; kind < HIDDEN_BLOCKED; kind++) {
        growths[kind] = after->hidden[kind] / after->units - before->hidden[kind] / before->units;
        most = growths[kind] > growths[most] ? kind : most;
    }
    return most;
}

static struct unsampled_growth compare(const struct diff *diff, const struct side_usage *before,
                                       const struct side_usage *after)
{
    /* What the machine's drift or another load explains, and its relative variance. */
    double factor = diff->reference.is_confirmed ? MAX(diff->reference.factor, 1) : 1;
    double factor_variance = 0;
    if (diff->scale == SCALE_SECOND && after->cpu >= SATURATION * after->wall &&
        sampled_cost(after) < sampled_cost(before)) {
        factor = sampled_cost(after) / sampled_cost(before);
        factor_variance = 1 / before->samples + 1 / after->samples;
    }
    double expected = factor * before->missing / before->units;
    double found = after->missing / after->units, level = (expected + found) / 2;
    double variance = variance_of(before, level, diff->settings.noise) +
                      variance_of(after, level, diff->settings.noise) +
                      factor_variance * square(expected);
    double noise = student_quantile(1 - diff->settings.confidence, INFINITY) * sqrt(variance) +
                   RESOLUTION_NS * before->inputs / before->units;
    if (found - expected <= noise)
        return (struct unsampled_growth){0};
    double sampled = sampled_cost(before), point = before->cpu / before->units / 100;
    /* A saving in the samples offsets it, but a growth adds to it only if that is certain. */
    double sampled_change = diff->whole.certain > 0
                                ? sampled * diff->whole.certain / diff->whole.estimate.before
                                : MIN(sampled_cost(after) - sampled, 0);
    return (struct unsampled_growth){.points = (found - expected) / point,
                                     .whole_points = (found - expected + sampled_change) / point,
                                     .kind = most_grown(before, after)};
}

struct unsampled_growth diff_unsampled(const struct diff *diff, const struct diff_runs *runs)
{
    struct side_usage sides[DIFF_SIDES] = {0};
    bool is_filtered = false;
    const struct diff_run *all_end = runs->kept.items + runs->kept.count;
    for (const struct diff_run *first = runs->kept.items, *end = first; first < all_end;
         first = end) {
        while (end < all_end && end->input == first->input)
            end++;
        add_input(&sides[first->input->side], first, end, runs->scale);
        is_filtered |= first->input->is_narrowed;
    }
    if (runs->scale == SCALE_COUNT || sides[DIFF_BEFORE].cpu <= 0 || sides[DIFF_AFTER].cpu <= 0)
        return (struct unsampled_growth){0};
    struct unsampled_growth growth = compare(diff, &sides[DIFF_BEFORE], &sides[DIFF_AFTER]);
    growth.is_filtered = is_filtered;
    return growth;
}
