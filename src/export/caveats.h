/* What limits trust in a profile, in sentences for the comments of a format. */
#pragma once

#include "profile/profile.h"

/** Add its losses, its shard, its ending and its notes to @p caveats, safe for a terminal. */
void caveats_gather(struct strings *caveats, const struct profile *profile);
/** The Unix time of @p time_ns, or 0 where the profile does not tie its clock to it. */
uint64_t caveats_wall_ns(const struct profile *profile, uint64_t time_ns);
