/* Each function's cost side by side across threads, processes or ranks. */
#pragma once

#include "report/flat.h"

enum spread_across { ACROSS_NOTHING, ACROSS_THREADS, ACROSS_PROCESSES, ACROSS_RANKS };

struct spread_row {
    routine_id routine;
    string_id module;
    uint64_t least, most, sum; /* of periods; one that never ran it counts as 0 */
    struct owner least_in, most_in;
};

struct spread {
    VECTOR(struct owner) members;
    VECTOR(struct spread_row) rows; /* the greatest `sum` first */
};

/** The split that the tally needs. */
unsigned spread_split(enum spread_across across);
/** Of threads, only those that ran an OpenMP region count if there are any. @p settings orders and
 * limits it. */
struct spread spread_build(const struct tally *tally, const struct measure *measure,
                           struct names *names, enum spread_across across,
                           const struct flat_settings *settings);
void spread_deinit(struct spread *spread);
