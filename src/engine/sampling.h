/* The events that the kernel is asked for, each with its role. */
#pragma once

#include "base/map.h"
#include "engine/settings.h"
#include "perf/event.h"
#include "probe/probes.h"

#define OFF_CPU_NAME "off-cpu"
#define PREEMPTED_NAME "preempted"

/* Each samples fewer switches than the one before: see engine/switch_flood.h. */
enum { BLOCKING_EVENTS = 3 };

enum event_role {
    ROLE_SAMPLED,
    ROLE_FOLLOWER,  /* read with each sample of its leader */
    ROLE_BLOCKING,  /* a sample as a thread leaves its CPU */
    ROLE_FILTERED,  /* in place of those: eBPF sees each such switch, and there is no sample */
    ROLE_SWITCHES,  /* a record each time that one leaves or enters a CPU */
    ROLE_WAKING,    /* a sample without a stack for each wakeup, where there is no eBPF */
    ROLE_TICK,      /* in place of a clock: see engine/switch_flood.h */
    ROLE_FULL_COPY, /* the twin of a sampled event: see engine/full_copies.h */
    ROLE_WATCHDOG,  /* see engine/resting_clock.h */
    ROLE_TIMING,    /* a probe at which a call begins or ends */
    ROLE_TRACKING,  /* records of processes and their mappings; the last event */
};

/** Zero is an empty plan. */
struct sampling {
    struct event_list events; /* fitted */
    VECTOR(enum event_role) roles;
    struct map twins; /* from the index of a ROLE_FULL_COPY to its event's, and back; plus one */
    struct probes probes;
    bool needs_anchors;     /* for its probes */
    VECTOR(char *) notices; /* what had to be given up */
    bool needs_clock;       /* set beforehand: Python's sampler stands in for the first event */
};

/** What the records of every event carry. */
void sampling_ask_for_records(const struct record_settings *settings, struct perf_event_attr *attr);
/** That, and the rate and the stack. */
MUST_CHECK struct error *sampling_ask_for_samples(const struct record_settings *settings,
                                                  struct perf_event_attr *attr);
bool sampling_counts_faults(const struct perf_event_attr *attr);
/** Turn the events of ROLE_BLOCKING into one of ROLE_FILTERED. */
void sampling_filter_switches(struct sampling *sampling);
/** Add a fitted @p event to a finished plan, which takes it over. */
void sampling_add(struct sampling *sampling, struct event_spec event, enum event_role role);
/** The time between an event's samples, or the default one where that is unknown. */
uint64_t sampling_period_ns(const struct perf_event_attr *attr);
/** The index of the first event of a @p role, or else the number of events. */
size_t sampling_find(const struct sampling *sampling, enum event_role role);
/** Of the first event, which must be a clock. */
uint64_t sampling_interval_ns(const struct sampling *sampling);
bool sampling_takes_every_wait(const struct record_settings *settings);
void sampling_deinit(struct sampling *sampling);
/** The bytes that its samples can bring in a second, on one CPU; 0 if that is unknown. */
uint64_t sampling_peak_bytes(const struct sampling *sampling);
/** How many bytes of a user stack a sample holds at most. */
size_t sampling_stack_bytes(const struct record_settings *settings);
/** Whether the events are the default, or one clock of CPU time. */
bool sampling_is_of_cpu_time(const struct record_settings *settings);
/** Whether to fetch the rest of a stack that has more. */
bool sampling_completes_stacks(const struct record_settings *settings);
