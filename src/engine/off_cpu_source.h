/* All that a drainer needs for time off the CPU: the kernel's side, and what follows its records.
 */
#pragma once

#include "engine/off_cpu.h"
#include "engine/probe_watch.h"
#include "engine/scheduler_events.h"
#include "engine/switch_flood.h"

struct off_cpu_source {
    const struct record_settings *settings;
    const struct sampling *sampling;
    struct bpf_waits *bpf;      /* or NULL */
    struct probe_watch *probes; /* or NULL; its owner sets it */
    enum wait_choice choice;
    struct scheduler_events scheduler;
    size_t clock_index;          /* of the event that stands for running time, or SIZE_MAX */
    uint64_t tick_period_ns;     /* of the event that can stand in for it */
    _Atomic uint64_t resumed_ns; /* when the last pause ended */
    struct rings *rings;
    struct off_cpu *off_cpu; /* once it has started */
    struct switch_flood flood;
    struct queue *queue;
    uint64_t cover_ns, latest_ns;
    bool has_collected;  /* from the programs' log, during this drain */
    bool has_unfiltered; /* a thread inherited its event before that had the filter */
    bool is_forbidden;   /* the programs cannot take over, for that or for lack of room */
};

/** Load the eBPF programs if that can be done, and fit the plan's events to them. */
struct off_cpu_source *off_cpu_source_create(const struct record_settings *settings,
                                             struct sampling *sampling);
void off_cpu_source_destroy(struct off_cpu_source *source);

/** For each descriptor of the set, before it counts. */
void off_cpu_source_connect(struct off_cpu_source *source, const struct open_event *event,
                            struct rings *rings);
/** Just after the @p set is enabled. The profile has @p events for those of the plan. */
void off_cpu_source_start(struct off_cpu_source *source, struct event_set *set, struct queue *queue,
                          const event_id *events);
/** Just after the set is disabled. */
void off_cpu_source_stop(struct off_cpu_source *source);

/** Just before a pause ends. Any thread. */
void off_cpu_source_resume(struct off_cpu_source *source);

/**
 * See a @p record of the plan's event at @p index. False if nothing else is to have it. Otherwise
 * it may have another period, and count for another event.
 */
bool off_cpu_source_take(struct off_cpu_source *source, struct record *record, size_t *index);
/** Take a record of an event that is not the plan's. True if it is a loss, then in @p record. */
bool off_cpu_source_take_own(struct off_cpu_source *source, uint64_t id, struct span raw,
                             struct record *record);
/** After each drain, as off_cpu_flush(). */
void off_cpu_source_flush(struct off_cpu_source *source, uint64_t time_ns, bool is_last);
/** Adapt to what the drain showed. Returns the milliseconds within which the next one is due. */
int off_cpu_source_follow(struct off_cpu_source *source);
