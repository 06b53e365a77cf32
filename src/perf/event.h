/* What can be counted or sampled. `record` and `stat` share it. */
#pragma once

#include "base/vector.h"
#include "os/cpus.h"

#include <linux/perf_event.h>

#define EVENT_MODIFIERS "ukhIGHpPDe"
#define UPROBE_PREFIX "uprobe:"
#define USDT_PREFIX "usdt:"

struct event_spec {
    char *name; /* as shown: with ":u" where event_fit() had to leave the kernel out */
    struct perf_event_attr attr; /* what the name says: type, configs, exclusions and precision */
    struct cpus *cpus;           /* where its PMU counts, or NULL for everywhere */
    struct trace_format *format; /* of a tracepoint whose fields are wanted, or NULL */
    char *filter;                /* of a tracepoint, or NULL */
    bool is_follower;            /* in the group of the last event that is not one */
    bool has_modifiers;     /* the user chose user or kernel, so neither is given up silently */
    bool wants_max_precise; /* `:P`: event_fit() lowers the precision until it opens */
    bool is_whole_cpus;     /* its PMU counts for a socket or a device, never for a process */
    bool is_probe;          /* a uprobe, of its PMU or as a tracepoint */
    bool is_pausable;       /* see event_set_pause() */
    bool is_optional;       /* a CPU that refuses it does without its group */
    double scale;           /* what a count is worth in `unit`, or 0 for a plain count */
    char unit[16];
};

/** Zero is an empty list. It owns what its events point to. */
struct event_list {
    struct event_spec *items;
    size_t count, capacity;
};

/** Where names are looked up. NULL is this machine's own. */
struct event_sources {
    const char *pmus;    /* as /sys/bus/event_source/devices */
    const char *tracefs; /* as /sys/kernel/tracing */
};

/* On hybrid CPUs, the config of a generic hardware event has the PMU's type in its upper half. */
enum { EVENT_PMU_TYPE_SHIFT = 32 };

/**
 * Append the events in @p text, as `-e` takes them, or none if it fails. On hybrid CPUs a name
 * gives one for each PMU. `attr.sample_period` is 0 unless a period or freq term has set it.
 */
MUST_CHECK struct error *event_list_parse(struct event_list *list, const char *text);
MUST_CHECK struct error *event_list_parse_from(struct event_list *list, const char *text,
                                               const struct event_sources *sources);
/** Give a filter to the tracepoints from index @p first on. A second one narrows the first. */
MUST_CHECK struct error *event_list_filter(struct event_list *list, size_t first,
                                           const char *filter);
void event_list_deinit(struct event_list *list);

/** Let it count only on those of its CPUs that are @p chosen. */
void event_confine(struct event_spec *event, const struct cpus *chosen);

/** The length of an event's name without its modifiers. */
size_t event_name_length(const char *name);
/** Show more modifiers in its name. */
void event_add_to_name(struct event_spec *event, const char *modifiers);

/** Whether it is a hardware or cache event by the kernel's own numbering. */
bool event_is_generic_hardware(const struct perf_event_attr *attr);
/** Whether its count is in nanoseconds. */
bool event_counts_time(const struct perf_event_attr *attr);
/** Whether an event that leaves the kernel out can never count. */
bool event_fires_only_in_kernel(uint32_t type, uint64_t config, const char *name);
/** perf_event_open(), close-on-exec. -1 with errno set on failure. */
int event_open(struct perf_event_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);
