/* The last branches before a sample, as two of its fields each. No recording stores them. */
#pragma once

#include "profile/profile.h"

/** Its addresses are those in the process. */
struct branch {
    uint64_t from, to;
    bool is_mispredicted;
};

enum { SAMPLE_MAX_BRANCHES = SAMPLE_MAX_FIELDS / 2 };

/** Write the newest of the perf_branch_entry in @p entries that fit, and return the fields' count.
 */
uint32_t branches_to_fields(struct profile *profile, struct span entries, struct sample_field *out,
                            size_t room);
/** The newest first. Returns their count. */
size_t branches_of(const struct profile *profile, const struct sample *sample,
                   struct branch out[SAMPLE_MAX_BRANCHES]);
