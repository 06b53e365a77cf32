/* From the raw bytes of a tracepoint's sample to its fields. */
#pragma once

#include "perf/trace_format.h"
#include "profile/profile.h"

/** Returns how many it has written to @p out. */
uint32_t trace_fields_decode(struct profile *profile, const struct trace_format *format,
                             struct span raw, struct sample_field out[SAMPLE_MAX_FIELDS]);
