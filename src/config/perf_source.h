#pragma once

#include "config/text_proto.h"
#include "config/trace_config.h"

/** Check a perf_event_config, which may be NULL, and fill @p source. Its text lives in @p arena. */
MUST_CHECK struct error *perf_source_read(const struct text_field *message, struct arena *arena,
                                          struct perf_source *source);
