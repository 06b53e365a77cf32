/*
 * Events opened on targets: one descriptor for each event, thread and CPU that needs one. The owner
 * polls event_set_fd(), and calls event_set_refresh() when it is readable.
 */
#pragma once

#include "kernel/event.h"
#include "kernel/targets.h"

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
    struct roster *roster;
    struct hotplug *hotplug;
    int cgroup_fd, timer_fd;
    bool is_enabled;
};

/**
 * Open and start. Events on the command start when it calls exec. With other targets the command is
 * ignored. No target is stopped or signalled.
 */
MUST_CHECK struct error *event_set_create(const struct event_set_settings *settings,
                                          struct event_set **out);
void event_set_enable(struct event_set *set);
/** Start one event of the list, which is no follower, ahead of the rest. */
void event_set_enable_early(struct event_set *set, uint32_t event);
/** Readable when a refresh is due. */
int event_set_fd(const struct event_set *set);
/** Follow CPUs that came or left. After an error that CPU stays uncovered, and the rest go on. */
MUST_CHECK struct error *event_set_refresh(struct event_set *set);
/**
 * Whether all processes and threads that were named have ended, or the cgroup is removed. Ask after
 * each refresh. Never true of a command or of CPUs.
 */
bool event_set_has_ended(struct event_set *set);
/** Stop counting, which ends any gap. The descriptors can still be read. */
void event_set_disable(struct event_set *set);
void event_set_destroy(struct event_set *set);
DEFINE_OWNED(event_set)
