/* Keeps a file on this machine from standing in for another that a perf.data has no build id of. */
#pragma once

#include "kernel/record.h"
#include "profile/profile.h"

/**
 * Give @p map an inode that no file has, unless the file at its path may be the one that was
 * mapped. The recording, which @p profile describes, ended before @p end_wall_ns if that is not 0.
 */
void perf_files_screen(struct record *map, const struct profile *profile, uint64_t end_wall_ns);
