/*
 * Makes several inputs tell alike of each module. What is known of one build alone, as after a
 * rebuild in place, would pass for a difference between the runs, so it is left out.
 */
#pragma once

#include "profile/module_pairs.h"

/** Call before a frame is named. Notes in the first profile say what was left out, and why. */
void parity_apply(const struct surveyed_profile *profiles, size_t count);
