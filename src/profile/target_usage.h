/* The time that a recording's target used, and the parts of it that the samples do not explain. */
#pragma once

#include "profile/profile.h"

enum hidden_time {
    HIDDEN_KERNEL,
    HIDDEN_USER,
    HIDDEN_CHILDREN,
    HIDDEN_UNSAMPLED, /* CPU time that has no samples for another reason */
    HIDDEN_BLOCKED,   /* a part of `wall_ns`; the others are parts of `cpu_ns` */
    HIDDEN_TIME_COUNT
};

struct target_usage {
    uint64_t wall_ns, cpu_ns;
    uint64_t missing_ns; /* the CPU time that no sample stands for */
    uint64_t samples;    /* of the recordings that this tells of */
    uint64_t hidden_ns[HIDDEN_TIME_COUNT];
};

/** As JSON spells it. */
const char *hidden_time_name(enum hidden_time kind);

void target_usage_store(struct profile *profile, const struct target_usage *usage);
/** The sum over the inputs that have one. */
struct target_usage target_usage_load(const struct profile *profile);

/* Only the recorder knows its options and permissions, so it chooses the words. */
void target_usage_store_remedy(struct profile *profile, enum hidden_time kind, const char *remedy);
/** NULL if there is none. */
const char *target_usage_remedy(const struct profile *profile, enum hidden_time kind);

/** Why a recording has no samples, and what to do about it. */
void target_usage_store_why_empty(struct profile *profile, const char *reason);
/** NULL if it does not say. */
const char *target_usage_why_empty(const struct profile *profile);
