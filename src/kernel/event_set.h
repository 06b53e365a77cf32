/* Events opened on targets: one descriptor for each event, thread and CPU that needs one. */
#pragma once

#include "kernel/event.h"
#include "kernel/targets.h"

struct open_event {
    int fd;
    uint32_t event;   /* its index in the list */
    int32_t pid, tid; /* -1 for a whole CPU or a cgroup */
    int32_t cpu;      /* -1 for any */
};

struct event_set_settings {
    const struct event_list *events; /* fitted, and complete but for `disabled` and `inherit` */
    const struct targets *targets;
    int32_t command_pid; /* a launched command that has not called exec yet, or 0 */
    bool per_cpu;        /* never open on "any CPU": rings and --per-cpu need that */

    void *context;
    /** Called for each descriptor before it counts. May be NULL. */
    struct error *(*opened)(void *context, const struct open_event *event);
    /** Called before a descriptor whose count matters is closed early. May be NULL. */
    void (*closing)(void *context, const struct open_event *event);
};

struct event_set {
    struct event_set_settings settings; /* what it points to must outlive the set */
    VECTOR(struct open_event) open;
};

/** Open and start. Events on the command start when it calls exec. */
MUST_CHECK struct error *event_set_create(const struct event_set_settings *settings,
                                          struct event_set **out);
/** Stop counting. The descriptors can still be read. */
void event_set_disable(struct event_set *set);
void event_set_destroy(struct event_set *set);
DEFINE_OWNED(event_set)
