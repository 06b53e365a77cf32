/* A profile's spans by their names. */
#pragma once

#include "profile/profile.h"

struct ranked_span {
    uint64_t duration_ns;
    const struct time_span *span;
};

struct span_kind {
    const char *name;
    VECTOR(struct ranked_span) spans; /* the shortest first */
    uint64_t total_ns;
};

struct span_kinds {
    struct span_kind *items;
    size_t count, capacity;
};

/** The greatest total first. They point into the profile's spans. */
struct span_kinds span_kinds_of(const struct profile *profile);
void span_kinds_deinit(struct span_kinds *kinds);
/** By nearest rank, so it is the time of a real span. */
uint64_t span_kind_percentile(const struct span_kind *kind, unsigned per_mille);
