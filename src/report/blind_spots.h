/* The parts of the target's cost that a profile cannot explain, each with its remedy. */
#pragma once

#include "runtime/hidden_code.h"

struct blind_spot {
    const char *kind;       /* as JSON spells it */
    double share;           /* percent of the CPU time; for blocked time, of the wall time */
    char *meaning, *remedy; /* outside text may be in them */
};

struct blind_spots {
    struct blind_spot *items;
    size_t count, capacity;
};

/** Those of 5% or more, largest first. */
struct blind_spots blind_spots_find(const struct profile *profile, const struct summary *summary,
                                    const struct hidden_code *code);
void blind_spots_deinit(struct blind_spots *spots);
/** Why the recording has no samples, or NULL if it has some or does not say. */
const char *blind_spots_why_empty(const struct profile *profile, const struct summary *summary);
