/*
 * The counts and names of a command's threads. A descriptor reads as the sum over all threads that
 * inherited it, but the kernel can report each one's own count as it exits.
 */
#pragma once

#include "perf/event_set.h"
#include "stat/stat_table.h"

struct heir_count {
    int32_t tid;
    uint32_t order; /* in which its descriptor was attached */
    struct open_event place;
    struct stat_reading reading;
};

typedef VECTOR(struct heir_count) heir_counts;

struct stat_heirs;

/** Make a counted event report at each exit. It must be opened on each CPU. */
void stat_heirs_ask_for_counts(struct perf_event_attr *attr);
/** Make a dummy event report names. Likewise. */
void stat_heirs_ask_for_names(struct perf_event_attr *attr);

MUST_CHECK struct error *stat_heirs_create(int32_t command_pid, struct stat_heirs **out);
MUST_CHECK struct error *stat_heirs_attach(struct stat_heirs *heirs,
                                           const struct open_event *place);
/** Readable when stat_heirs_drain() is due. */
int stat_heirs_fd(const struct stat_heirs *heirs);
void stat_heirs_drain(struct stat_heirs *heirs);
/** Take what has been reported, by thread and then in the order of attaching. */
heir_counts stat_heirs_take(struct stat_heirs *heirs);
/** After that: a thread's last name, or "". */
const char *stat_heirs_name(const struct stat_heirs *heirs, int32_t tid);
/** After that: why some reports are missing, or NULL. */
const char *stat_heirs_problem(const struct stat_heirs *heirs);
void stat_heirs_destroy(struct stat_heirs *heirs);
DEFINE_OWNED(stat_heirs)
