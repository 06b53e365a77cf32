/* The architecture of a perf.data that names none: an old pipe, or one whose writer was killed. */
#pragma once

#include "perf/record.h"

/** Zero knows nothing. Names are those of `uname -m`. */
struct machine_clues {
    const char *by_kernel, *by_library;
};

void machine_clues_add_map(struct machine_clues *clues, const struct record *map);
/** @p register_mask is the samples' sample_regs_user. NULL where nothing tells. */
const char *machine_clues_verdict(const struct machine_clues *clues, uint64_t register_mask);
