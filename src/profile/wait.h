/* What a sample of time off the CPU says beside its stack. It is kept in the sample's fields. */
#pragma once

#include "base/json.h"
#include "profile/profile.h"

enum { WAIT_MAX_FIELDS = 6 };

struct wait {
    /** Below the period where the sample stands for other waits too; 0 where it is only those. */
    uint64_t length_ns;
    uint64_t runnable_ns; /* the part after the wakeup; 0 if that is unknown */
    struct waker {
        int32_t pid, tid; /* 0 if it is unknown, or was an interrupt */
        string_id comm;
        stack_id stack; /* at the wakeup, or 0 */
    } waker;
};

static inline bool event_is_blocked_time(const struct event *event)
{
    return (event->flags & (EVENT_OFF_CPU | EVENT_PREEMPTED)) == EVENT_OFF_CPU;
}

/** Whether it has such an event. */
bool profile_has_waits(const struct profile *profile);
/** @p sample is of an event with EVENT_OFF_CPU. */
struct wait wait_of(const struct profile *profile, const struct sample *sample);
/** The fields of a sample of this @p period. Returns their number. */
uint32_t wait_to_fields(struct profile *profile, const struct wait *wait, uint64_t period,
                        struct sample_field out[WAIT_MAX_FIELDS]);
/** Its ids and name, or null. */
json_t *waker_json(const struct profile *profile, const struct waker *waker);
/** Whether its period is one stretch of time off the CPU, and no sum of several. */
bool sample_is_one_wait(const struct profile *profile, const struct sample *sample);
/** @p stack without its innermost frames in the scheduler, which all waits share. */
stack_id wait_skip_scheduler(const struct profile *profile, stack_id stack);
