/*
 * Reads the switches that the eBPF programs log in place of perf's records, at a tenth of their
 * cost. Each CPU has a log, which overwrites its oldest entries.
 */
#pragma once

#include "base/vector.h"
#include "engine/bpf/waits.h"
#include "perf/record.h"

struct logged_switch {
    struct switch_entry entry;
    int32_t cpu;
    uint32_t lost; /* not 0: no switch, but so many that followed this time */
};

struct switch_log_position {
    uint64_t tail, time_ns;
};

/** Set the first two fields, and leave the rest zero. */
struct switch_log {
    const struct cpu_switches *cpus;
    size_t cpu_count;

    VECTOR(struct switch_log_position) positions;
    VECTOR(struct logged_switch) pending;
    size_t next;
};

/** Take in all that has been logged. */
void switch_log_collect(struct switch_log *log);
/** The oldest of it, as a RECORD_SWITCH or a RECORD_LOST, unless that is after @p time_ns. */
bool switch_log_next(struct switch_log *log, uint64_t time_ns, struct record *out);
void switch_log_deinit(struct switch_log *log);
