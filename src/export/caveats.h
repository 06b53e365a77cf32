/* What limits trust in a profile, in sentences for the comments of a format. */
#pragma once

#include "profile/profile.h"

/** Add its losses, its shard, its ending and its notes to @p remarks, safe for a terminal. */
void remarks_gather(struct strings *remarks, const struct profile *profile);
/** The Unix time of @p time_ns, or 0 where the profile does not tie its clock to it. */
uint64_t remarks_wall_ns(const struct profile *profile, uint64_t time_ns);
