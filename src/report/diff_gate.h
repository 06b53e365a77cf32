/* Whether a comparison passes its limits. */
#pragma once

#include "report/diff.h"

#define GATE_NO_LIMIT (-1)

enum gate_verdict { GATE_PASSED, GATE_REGRESSED, GATE_COULD_NOT_COMPARE };

/** Growths, in percent of the whole cost before. Without any, that of a function is 0. */
struct gate_limits {
    double function, whole;
};

struct gate {
    enum gate_verdict verdict;
    char *reason;            /* one line; NULL if it passed */
    VECTOR(char *) findings; /* a line for each thing that grew by more than its limit */
    char *caveat;            /* that a growth above a limit could have been missed, or NULL */
    double detectable;       /* the smallest growth that shows in every function, in points */
};

static inline bool gate_has_limit(struct gate_limits limits)
{
    return limits.function >= 0 || limits.whole >= 0;
}

void gate_init(struct gate *gate, const struct diff *diff, struct gate_limits limits);
void gate_deinit(struct gate *gate);

/** Why a growth of the whole cost would not show, or NULL. */
const char *gate_whole_obstacle(const struct diff *diff);
/** The growth of the unsampled time, which must have grown. The caller frees it. */
char *gate_describe_unsampled(const struct diff *diff);
