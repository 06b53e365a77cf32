/*
 * The counts and names of a command's threads. A descriptor reads as the sum over all threads that
 * inherited it, but the kernel can report each one's own count as it exits.
 */
#pragma once

#include "perf/event_set.h"
#include "stat/stat_table.h"

struct child_count {
    int32_t tid;
    uint32_t order; /* in which its descriptor was attached */
    struct open_event opened;
    struct stat_reading reading;
};

typedef VECTOR(struct child_count) child_counts;

struct stat_children;

/** Make a counted event report at each exit. It must be opened on each CPU. */
void stat_children_ask_for_counts(struct perf_event_attr *attr);
/** Make a dummy event report names. Likewise. */
void stat_children_ask_for_names(struct perf_event_attr *attr);

MUST_CHECK struct error *stat_children_create(int32_t command_pid, struct stat_children **out);
MUST_CHECK struct error *stat_children_attach(struct stat_children *children,
                                              const struct open_event *opened);
/** Readable when stat_children_drain() is due. */
int stat_children_fd(const struct stat_children *children);
void stat_children_drain(struct stat_children *children);
/** Take what has been reported, by thread and then in the order of attaching. */
child_counts stat_children_take(struct stat_children *children);
/** After that: a thread's last name, or "". */
const char *stat_children_name(const struct stat_children *children, int32_t tid);
/** After that: why some reports are missing, or NULL. */
const char *stat_children_problem(const struct stat_children *children);
void stat_children_destroy(struct stat_children *children);
DEFINE_OWNED(stat_children)
