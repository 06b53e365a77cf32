/* Whether the CPU time that has no samples grew, by the kernel's accounting. */
#pragma once

#include "report/diff_result.h"

/** @p diff has been weighed. */
struct unsampled_growth diff_unsampled(const struct diff *diff, const struct diff_runs *runs);
