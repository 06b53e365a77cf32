/* Tracepoints, by the names that tracefs gives them. */
#pragma once

#include "perf/event.h"

/** Where a readable tracefs is mounted. The caller frees it. The error gives the remedy. */
MUST_CHECK struct error *tracefs_find(char **root);
/** Open that directory, or else one of a mount that is in no tree and ends with the descriptor. */
MUST_CHECK struct error *tracefs_open(int *fd);
/** The id of the tracepoint at @p path, which is `group/name`; or 0. */
uint64_t tracefs_read_id(int fd, const char *path);
/** Append the tracepoints that match two shell patterns, in order, each named `group:name`. */
void tracefs_match(const char *root, const char *group, const char *name, struct event_list *list);
/** The format of the tracepoint that tracefs_match() gave this @p name, or NULL. */
struct trace_format *tracefs_read_format(const char *name);
