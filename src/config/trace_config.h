/* Perfetto's TraceConfig, as far as it concerns a profiler, with Perfetto's defaults and checks. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "config/heap_config.h"
#include "config/perf_source.h"

/** Zero is empty. */
struct trace_config {
    VECTOR(struct perf_source) sources; /* at least one, unless there is a `heap` */
    struct heap_config heap;
    uint64_t duration_ms;         /* 0 for no limit */
    VECTOR(const char *) notices; /* what was skipped or overruled, each with its position */
    struct arena arena;
};

/** Errors and notices begin with "NAME:LINE:COLUMN: ". Nothing of this machine is consulted. */
MUST_CHECK struct error *trace_config_parse(struct trace_config *config, const char *name,
                                            struct span text);
/** Append the effective settings, safe for a terminal. */
void trace_config_describe(const struct trace_config *config, struct buffer *out);
void trace_config_deinit(struct trace_config *config);
