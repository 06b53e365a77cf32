/* The events that this user can really open on this machine. */
#pragma once

#include "perf/event.h"

enum event_kind {
    EVENTS_HARDWARE,
    EVENTS_SOFTWARE,
    EVENTS_CACHE,
    EVENTS_PMU,
    EVENTS_TRACEPOINT,
    EVENT_KIND_COUNT,
};

struct catalog_entry {
    char *name;
    const char *alias; /* or NULL */
    bool can_sample, is_user_only, is_whole_cpus;
};

struct catalog {
    VECTOR(struct catalog_entry) entries;
    struct error *obstacle; /* what kept the first event out that is missing, or NULL */
};

/** Try each event of a kind whose name matches the shell pattern @p wanted. */
void catalog_init(struct catalog *catalog, enum event_kind kind, const char *wanted);
void catalog_deinit(struct catalog *catalog);
