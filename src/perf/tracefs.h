/* Tracepoints, by the names that tracefs gives them. */
#pragma once

#include "perf/event.h"

/** Where a readable tracefs is mounted. The caller frees it. The error gives the remedy. */
MUST_CHECK struct error *tracefs_find(char **root);
/** Append the tracepoints that match two shell patterns, in order, each named `group:name`. */
void tracefs_match(const char *root, const char *group, const char *name, struct event_list *list);
/** The format of the tracepoint that tracefs_match() gave this @p name, or NULL. */
struct trace_format *tracefs_read_format(const char *name);
