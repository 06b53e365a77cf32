#include "report/diff_reference.h"

#include "report/statistics.h"

#include <math.h>

/* A function agrees with a factor that is within so many standard errors of its own. */
#define AGREEMENT_ERRORS 2.5
/* How many times more a set counts for having stayed level. */
#define LEVEL_WEIGHT 3.0
/* A second set is a rival with this part of the first one's score. */
#define RIVAL_SCORE 0.5

/* The search is quadratic, and the largest functions decide it. */
enum { MAX_CANDIDATES = 200 };

/** A function with enough samples on both sides. A shift is the logarithm of a factor. */
struct voter {
    size_t function;
    double before, after;
    double shift, tolerance;
    double weight; /* between one vote a function and one vote a sample */
    bool is_taken;
};

typedef VECTOR(struct voter) voter_list;

/** The voters that agree with one shift. */
struct group {
    double shift, score;
    double factor; /* of their summed cost */
    size_t count;
};

static int compare_voters(const void *left, const void *right)
{
    const struct voter *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight)
                                  : COMPARE(a->function, b->function);
}

static voter_list list_voters(const struct noise_model *model, const struct observation *selves,
                              size_t count)
{
    voter_list voters = {0};
    for (size_t function = 0; function < count; function++) {
        const struct observation *part = selves + function * noise_model_runs(model);
        double error = noise_ratio_error(model, part);
        if (isinf(error))
            continue;
        double before = noise_mean_cost(model, part, DIFF_BEFORE);
        double after = noise_mean_cost(model, part, DIFF_AFTER);
        vector_push(&voters,
                    (struct voter){.function = function,
                                   .before = before,
                                   .after = after,
                                   .shift = log(after / before),
                                   .tolerance = hypot(AGREEMENT_ERRORS * error, model->noise / 2),
                                   .weight = sqrt(noise_mean_share(model, part))});
    }
    vector_sort(&voters, compare_voters);
    return voters;
}

static bool agrees(const struct voter *voter, double shift)
{
    return !voter->is_taken && fabs(voter->shift - shift) <= voter->tolerance;
}

static struct group group_at(const voter_list *voters, double shift)
{
    struct group group = {.shift = shift};
    double before = 0, after = 0;
    vector_each (voter, voters) {
        if (!agrees(voter, shift))
            continue;
        group.count++;
        /* Of two shifts that have the same voters, the one in their midst wins. */
        group.score += voter->weight * (1 - square((voter->shift - shift) / voter->tolerance) / 2);
        before += voter->before;
        after += voter->after;
    }
    group.factor = group.count ? after / before : 1;
    return group;
}

static double score_of(struct group group, enum diff_scale scale,
                       struct reference_settings settings)
{
    if (scale == SCALE_RUN) {
        double distance = fabs(log(group.factor)) / log(settings.max_drift);
        return distance <= 1 ? group.score / (1 + (LEVEL_WEIGHT - 1) * distance) : 0;
    }
    if (settings.is_level_known && group.shift == 0)
        return LEVEL_WEIGHT * group.score;
    return group.count > 1 ? group.score : 0;
}

/* Its score is 0 if there is none. */
static struct group best_group(const voter_list *voters, enum diff_scale scale,
                               struct reference_settings settings)
{
    struct group best = group_at(voters, 0);
    best.score = score_of(best, scale, settings);
    for (size_t i = 0; i < MIN(voters->count, MAX_CANDIDATES); i++) {
        for (int half = -2; half <= 2; half++) {
            const struct voter *voter = &voters->items[i];
            struct group group = group_at(voters, voter->shift + half * 0.45 * voter->tolerance);
            group.score = score_of(group, scale, settings);
            if (group.score > best.score)
                best = group;
        }
    }
    return best;
}

static void take_group(struct references *references, voter_list *voters, struct group group,
                       enum reference reference)
{
    vector_each (voter, voters) {
        if (!agrees(voter, group.shift))
            continue;
        references->members[voter->function] |= 1 << reference;
        voter->is_taken = true;
    }
    if (reference == REFERENCE_BEST) {
        references->count = group.count;
        references->factor = group.factor;
    } else {
        references->has_rival = group.count;
    }
}

/* No two moved alike, so any of them may be the one that did not change. */
static void take_extremes(struct references *references, voter_list *voters)
{
    double lowest = INFINITY, highest = -INFINITY;
    vector_each (voter, voters) {
        lowest = MIN(lowest, voter->shift);
        highest = MAX(highest, voter->shift);
    }
    take_group(references, voters, group_at(voters, highest), REFERENCE_BEST);
    take_group(references, voters, group_at(voters, lowest), REFERENCE_RIVAL);
}

void references_init(struct references *references, const struct noise_model *model,
                     const struct observation *selves, size_t count,
                     struct reference_settings settings)
{
    *references = (struct references){.members = memory_new(count, 1), .factor = 1};
    OWNED_VECTOR voter_list voters = list_voters(model, selves, count);
    struct group best = best_group(&voters, model->scale, settings);
    references->is_confirmed = best.score > 0;
    if (references->is_confirmed)
        take_group(references, &voters, best, REFERENCE_BEST);
    /* Two functions do not stay level by chance. */
    bool is_level = settings.is_level_known && best.shift == 0 && best.count > 1;
    if (model->scale == SCALE_RUN || is_level)
        return;
    if (references->is_confirmed) {
        struct group rival = best_group(&voters, model->scale, settings);
        if (rival.score >= RIVAL_SCORE * best.score)
            take_group(references, &voters, rival, REFERENCE_RIVAL);
    } else if (voters.count) {
        take_extremes(references, &voters);
    } else {
        memset(references->members, 1 << REFERENCE_BEST, count);
    }
}

void references_deinit(struct references *references)
{
    free(references->members);
}
