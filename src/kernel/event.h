/* What can be counted or sampled. `record` and `stat` share it. */
#pragma once

#include "base/vector.h"
#include "kernel/cpus.h"

#include <linux/perf_event.h>

struct event_spec {
    char *name; /* as shown: with ":u" where event_fit() had to leave the kernel out */
    struct perf_event_attr attr; /* what the name says: type, configs, exclusions and precision */
    struct cpus *cpus;           /* where its PMU counts, or NULL for everywhere */
    char *filter;                /* of a tracepoint, or NULL */
    bool is_follower;            /* in the group of the last event that is not one */
    bool has_modifiers; /* the user chose user or kernel, so neither is given up silently */
};

/** Zero is an empty list. It owns what its events point to. */
struct event_list {
    struct event_spec *items;
    size_t count, capacity;
};

/** Append the events in @p text, as `-e` takes them. On hybrid CPUs a name gives one for each PMU.
 */
MUST_CHECK struct error *event_list_parse(struct event_list *list, const char *text);
void event_list_deinit(struct event_list *list);

/** Whether its count is in nanoseconds. */
bool event_counts_time(const struct perf_event_attr *attr);
/** perf_event_open(), close-on-exec. -1 with errno set on failure. */
int event_open(struct perf_event_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);
/**
 * Try the event on Sonde itself, and give up what this kernel or user cannot have and nobody asked
 * for: the kernel's share, build ids, loss counts. The error names the obstacle, and has its errno.
 */
MUST_CHECK struct error *event_fit(struct event_spec *event);
/** Whether an error of event_fit() means that this machine has no such event. */
bool event_is_unsupported(const struct error *error);
