/* Decides whether code on this machine is the code that a perf.data has no build id of. */
#pragma once

#include "perf/record.h"
#include "profile/profile.h"

/**
 * If @p map is of the running kernel or its vDSO, give it their build id. If it is of a file that
 * is not the one now at its path, give it an inode that no file has. The recording, which
 * @p profile describes, ended before @p end_wall_ns, unless that is 0.
 */
void perf_files_identify(struct record *map, const struct profile *profile, uint64_t end_wall_ns);
