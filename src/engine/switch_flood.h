/*
 * Changes the events while the targets switch so often that each switch must cost next to nothing.
 *
 * With eBPF, a clock on each CPU takes over from the threads' own, whose timer the kernel has to
 * set at each switch. In a virtual machine that alone can cost a server a third of its throughput.
 * Without eBPF, an event that samples fewer of the switches takes over.
 */
#pragma once

#include "engine/bpf_waits.h"
#include "engine/sampling.h"
#include "perf/event_set.h"

struct switch_flood_settings {
    const struct sampling *sampling;
    struct event_set *set;
    struct bpf_waits *bpf; /* or NULL */
    uint64_t calm_rate;    /* switches a second */
    int clock;
};

struct switch_flood {
    struct switch_flood_settings settings;
    /* The index of the event that is on at each level; SIZE_MAX for the CPUs' clocks. */
    size_t events[BLOCKING_EVENTS];
    size_t level, level_count;
    uint64_t changed_ns;
    uint64_t switches, window_ns, busy_ns; /* since the window began; when the level was needed */
    bool has_stray_event;
};

void switch_flood_init(struct switch_flood *flood, const struct switch_flood_settings *settings);
/** False for a sample of the event at @p index that should be off, as another has taken over. */
bool switch_flood_admits(struct switch_flood *flood, size_t index, uint64_t time_ns);
/** Call it after each drain, with `switches` up to date. True if the CPUs' clocks have started. */
bool switch_flood_update(struct switch_flood *flood);
/** Go back to the first level, whose event is left off. */
void switch_flood_stop(struct switch_flood *flood);
