/* A profile's spans as slices of Perfetto's track events. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/** The spans must be in the order of their starts. @p clock is Perfetto's number for it, or 0. */
void perfetto_spans_write(const struct profile *profile, unsigned clock, uint32_t sequence,
                          FILE *out);
