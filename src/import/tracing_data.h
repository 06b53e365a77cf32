/* The formats of tracepoints, as perf and simpleperf copy them from tracefs into their files. */
#pragma once

#include "base/map.h"
#include "perf/trace_format.h"

/** Zero is empty. */
struct tracing_data {
    struct map formats_by_id;
};

/** Add the formats in @p bytes, up to any damage. They stay where they are. */
void tracing_data_add(struct tracing_data *data, struct span bytes);
/** The format of the tracepoint with this config, or NULL. Its name has its group. */
const struct trace_format *tracing_data_find(const struct tracing_data *data, uint64_t id);
void tracing_data_deinit(struct tracing_data *data);
