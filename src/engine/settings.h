/* What to record, and how. */
#pragma once

#include "os/targets.h"
#include "perf/record.h"
#include "process/scope.h"

enum { DEFAULT_FREQUENCY = 999, LARGEST_STACK_COPY = 65528 };
enum { DEFAULT_HEAP_INTERVAL = 512 << 10, LARGEST_HEAP_INTERVAL = 1 << 30 };

enum engine_kind { ENGINE_AUTO, ENGINE_PERF, ENGINE_SIGNAL };

/** One -e. */
struct event_request {
    const char *names;
    const char *filter; /* for the tracepoints among them, or NULL */
};

struct group_member {
    const char *filter, *label; /* either may be NULL */
};

/** What only the source of a config sets. */
struct source_settings {
    VECTOR(struct group_member) members; /* of its one group of events, in order */
    struct cpus cpus;                    /* empty for all; unlike -C, they choose no target */
    bool ignores_open_failure;           /* a CPU or a heap that refuses is left out */
    bool only_counts, no_kernel_frames, no_user_frames;
    bool is_always_on;       /* it runs for ever, so its cost counts for more than promptness */
    uint64_t poll_period_ms; /* counters are read so often, and nothing is sampled */
    uint64_t read_period_ms;
    uint64_t proc_timeout_ms, clear_period_ms, max_memory_kb; /* 0 for no limit */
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
    uint64_t jobs;         /* threads that unwind */
    uint64_t duration_ns;  /* 0 for no limit */
    uint64_t keep_last_ns; /* 0 to keep all */
    uint64_t delay_ns;     /* before sampling begins; UINT64_MAX until it is resumed */
    uint64_t long_wait_ns; /* all waits of this length have a stack; 1 takes every wait */
    bool may_pause;
    int clock; /* no default */

    VECTOR(struct event_request) events;
    VECTOR(const char *) spans; /* functions whose calls are timed */
    uint64_t heap_interval;     /* the mean bytes between samples of the heap; 0 for none */
    const char *heap_library;   /* in place of Sonde's own */
    bool is_heap_only;
    bool off_cpu, no_join, no_runtimes;
    struct scope scope; /* with its shard chosen */
    struct source_settings source;
};
