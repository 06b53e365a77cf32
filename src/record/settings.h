/* What to record, and how. */
#pragma once

#include "kernel/record.h"
#include "kernel/targets.h"
#include "process/scope.h"

enum { DEFAULT_FREQUENCY = 999, LARGEST_STACK_COPY = 65528 };

enum engine_kind { ENGINE_AUTO, ENGINE_PERF, ENGINE_SIGNAL };

/** One -e. */
struct event_request {
    const char *names;
    const char *filter; /* for the tracepoints among them, or NULL */
};

/** What it points to must outlive the session. Zero asks for the default unless noted. */
struct record_settings {
    char *const *command; /* NULL for none */
    int command_output_fd;
    struct targets targets;
    enum engine_kind engine;

    uint64_t frequency, period; /* at most one */
    enum call_graph call_graph; /* no default */
    uint64_t stack_bytes;
    uint64_t ring_pages; /* a power of two */
    uint64_t queue_bytes;
    uint64_t duration_ns; /* 0 for no limit */
    int clock;            /* no default */

    VECTOR(struct event_request) events;
    bool off_cpu;
    struct scope scope; /* with its shard chosen */
};
