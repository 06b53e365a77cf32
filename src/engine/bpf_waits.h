/*
 * The eBPF programs that choose which waits get a stack, and find their wakers. They write to the
 * perf rings. All of it hangs on descriptors, so nothing outlives Sonde, however it ends.
 */
#pragma once

#include "engine/switch_log.h"
#include "perf/record.h"
#include "perf/rings.h"

struct bpf_waits_settings {
    struct perf_event_attr samples;                 /* what a sample with a stack holds */
    uint64_t sample_cost_ns, long_ns, long_cost_ns; /* these as in struct wait_settings */
    uint32_t pid_namespace;
    bool inherits, targets_can_leave;
};

union wait_data {
    struct wait_message message;
    struct wait_debts debts;
};

struct bpf_waits;

/** NULL if this user, kernel or build has no eBPF for it. */
struct bpf_waits *bpf_waits_create(const struct bpf_waits_settings *settings);
void bpf_waits_destroy(struct bpf_waits *waits);

/** Whether waits are chosen as they end, so that every long one has its stack. */
bool bpf_waits_chooses_late(const struct bpf_waits *waits);
/** Put the filter on an event for the targets' context switches, before that is inherited. */
void bpf_waits_attach(const struct bpf_waits *waits, int event_fd);
/** A target that may not leave its CPU for a long time, or else is blocked already. */
void bpf_waits_add_thread(struct bpf_waits *waits, int32_t tid, bool may_be_blocked);
/** False if the thread is unknown, as after its exit. */
bool bpf_waits_read_debts(const struct bpf_waits *waits, int32_t tid, struct wait_debts *out);
void bpf_waits_set_cost(struct bpf_waits *waits, uint64_t sample_cost_ns);
/** Whether the programs can tell a task's descendants without the help of its events. */
bool bpf_waits_can_follow_descent(const struct bpf_waits *waits);
/** Stand in for perf's records of switches, and for the event of bpf_waits_attach(). */
void bpf_waits_take_over(struct bpf_waits *waits, bool logs_switches, bool knows_targets);
struct switch_log *bpf_waits_log(struct bpf_waits *waits);
/** Whether a target has found no room, as of the last bpf_waits_cover_cpus(). */
bool bpf_waits_misses_threads(const struct bpf_waits *waits);
/** Give each online CPU its outputs. Call it again now and then, for CPUs that come. */
void bpf_waits_cover_cpus(struct bpf_waits *waits, struct rings *rings);
/** False unless @p raw comes from the programs. A @p record that is no sample has no data. */
bool bpf_waits_parse(const struct bpf_waits *waits, uint64_t id, struct span raw,
                     struct record *record, union wait_data *data);
