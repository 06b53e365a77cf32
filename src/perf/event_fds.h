/* The descriptors of an event set, and how its parts open and close them. */
#pragma once

#include "os/targets.h"
#include "perf/event.h"

#include <pthread.h>

struct open_event {
    int fd;
    uint32_t event;   /* its index in the list */
    int32_t pid, tid; /* -1 for a whole CPU or a cgroup */
    int32_t cpu;      /* -1 for any */
};

/** A time for which a CPU had no events. Times are monotonic. */
struct cpu_gap {
    int32_t cpu;
    uint64_t start_ns;   /* it left, or the set was opened without it */
    uint64_t offline_ns; /* it was last known to be offline: nothing was missed until then */
    uint64_t end_ns;     /* it was covered again, or counting stopped */
};

struct event_set_settings {
    const struct event_list *events; /* fitted, and complete but for `disabled` and `inherit` */
    const struct targets *targets;
    int32_t command_pid; /* a launched command that has not called exec yet, or 0 */
    bool per_cpu;        /* never open on "any CPU": rings and --per-cpu need that */
    bool starts_later;   /* at event_set_enable() */
    bool starts_paused;

    void *context;
    /** Called for each descriptor before it counts. May be NULL. */
    struct error *(*opened)(void *context, const struct open_event *event);
    /** Called before a descriptor whose count matters is closed early. May be NULL. */
    void (*closing)(void *context, const struct open_event *event);
    /** Called when a gap ends. May be NULL. */
    void (*gap)(void *context, const struct cpu_gap *gap);
    uint64_t refresh_period_ms; /* 0 for the default */
};

struct event_set {
    struct event_set_settings settings; /* what it points to must outlive the set */
    /**
     * A follower comes after its leader. A refresh can add and remove items. Events on threads may
     * be open on CPUs that are offline, so as to be there when they come.
     */
    VECTOR(struct open_event) open;
    bool is_inexact; /* threads came and went too fast to be sure that all are covered */

    /* The rest is private. */
    struct target_tasks *tasks;
    struct hotplug *hotplug;
    struct app_follower *app_follower;
    int cgroup_fd, timer_fd;
    bool is_enabled, is_paused;
    pthread_mutex_t lock; /* between a refresh and a pause */
};

/** A thread or a CPU or both, on which all events of a set are opened. */
struct event_target {
    int32_t pid, tid, cpu; /* as in struct open_event */
    bool waits_for_exec;
};

/** Append to the set, not yet counting. On failure nothing is added, and the error has the errno.
 */
MUST_CHECK struct error *event_fds_open(struct event_set *set, struct event_target target);
/** Hand the set's descriptors from @p first on to its owner, and start them if the set counts. */
MUST_CHECK struct error *event_fds_commit(struct event_set *set, size_t first);
void event_fds_enable(struct event_set *set, size_t first);
/** Close the descriptors from @p first on, with all copies that threads have inherited. */
void event_fds_close(struct event_set *set, size_t first);
/** The same for those that have this @p tid, and this @p cpu unless that is -1. */
void event_fds_close_some(struct event_set *set, size_t first, int32_t tid, int32_t cpu);
