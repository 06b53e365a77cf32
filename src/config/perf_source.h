/* One linux.perf data source of a Perfetto config. */
#pragma once

#include "config/text_proto.h"
#include "os/cpus.h"
#include "process/scope.h"

struct config_event {
    const char *name;   /* as -e spells it, with its modifiers */
    const char *filter; /* of a tracepoint, or NULL */
    const char *label;  /* or NULL */
};

/* Perfetto's numbers. */
enum unwind_mode {
    UNWIND_SKIP = 1,
    UNWIND_DWARF,
    UNWIND_FRAME_POINTER,
    UNWIND_KERNEL_FRAME_POINTER
};

/** One linux.perf source. */
struct perf_source {
    struct config_event timebase;
    VECTOR(struct config_event) followers;
    uint64_t frequency, period, poll_period_ms; /* exactly one is not 0 */
    int clock;

    bool has_stacks; /* otherwise it only counts, and the next three are zero */
    enum unwind_mode user_frames;
    bool kernel_frames;
    struct scope scope; /* its shard is not drawn yet; all sources that have a count have one */

    struct cpus cpus;             /* empty for all */
    VECTOR(const char *) cpu_ids; /* prefixes of ARM CPU ids; empty for all */
    bool ignores_open_failure;
    uint64_t ring_pages;
    uint64_t read_period_ms, descriptor_timeout_ms, clear_period_ms;
    uint64_t max_enqueued_kb, max_daemon_kb; /* 0 for no limit */
};

/** Check a perf_event_config, which may be NULL, and fill @p source. Its text lives in @p arena. */
MUST_CHECK struct error *perf_source_read(const struct text_field *message, struct arena *arena,
                                          struct perf_source *source);
