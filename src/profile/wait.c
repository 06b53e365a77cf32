#include "profile/wait.h"

#include "base/text.h"
#include "profile/fields.h"

bool profile_has_waits(const struct profile *profile)
{
    vector_each (event, &profile->events)
        if (event_is_blocked_time(event))
            return true;
    return false;
}

static uint64_t value_of(const struct profile *profile, const struct sample *sample,
                         const char *name, enum unit unit, uint64_t otherwise)
{
    const struct sample_field *field = field_find(profile, sample, name);
    return field && field->unit == unit ? field->value : otherwise;
}

static uint64_t length_of(const struct profile *profile, const struct sample *sample)
{
    uint64_t length_ns = value_of(profile, sample, "wait_ns", UNIT_NANOSECONDS, sample->period);
    return sample->repeats ? 0 : MIN(length_ns, sample->period);
}

struct wait wait_of(const struct profile *profile, const struct sample *sample)
{
    return (struct wait){
        .length_ns = length_of(profile, sample),
        .runnable_ns = value_of(profile, sample, "runnable_ns", UNIT_NANOSECONDS, 0),
        .waker = {.pid = (int32_t)value_of(profile, sample, "waker_pid", UNIT_COUNT, 0),
                  .tid = (int32_t)value_of(profile, sample, "waker_tid", UNIT_COUNT, 0),
                  .comm = value_of(profile, sample, "waker_comm", UNIT_TEXT, 0),
                  .stack = value_of(profile, sample, "waker_stack", UNIT_STACK, 0)}};
}

uint32_t wait_to_fields(struct profile *profile, const struct wait *wait, uint64_t period,
                        struct sample_field out[WAIT_MAX_FIELDS])
{
    const struct {
        const char *name;
        enum unit unit;
        uint64_t value, when_absent;
    } fields[WAIT_MAX_FIELDS] = {{"wait_ns", UNIT_NANOSECONDS, wait->length_ns, period},
                                 {"runnable_ns", UNIT_NANOSECONDS, wait->runnable_ns},
                                 {"waker_pid", UNIT_COUNT, wait->waker.pid},
                                 {"waker_tid", UNIT_COUNT, wait->waker.tid},
                                 {"waker_comm", UNIT_TEXT, wait->waker.comm},
                                 {"waker_stack", UNIT_STACK, wait->waker.stack}};
    uint32_t count = 0;
    for (size_t i = 0; i < WAIT_MAX_FIELDS; i++)
        if (fields[i].value != fields[i].when_absent)
            out[count++] = (struct sample_field){.value = fields[i].value,
                                                 .name = profile_intern(profile, fields[i].name),
                                                 .unit = fields[i].unit};
    return count;
}

json_t *waker_json(const struct profile *profile, const struct waker *waker)
{
    return waker->tid ? json_pack("{si si so}", "pid", waker->pid, "tid", waker->tid, "comm",
                                  json_text(profile_text(profile, waker->comm)))
                      : json_null();
}

bool sample_is_one_wait(const struct profile *profile, const struct sample *sample)
{
    return (profile->events.items[sample->event].flags & EVENT_OFF_CPU) && !sample->repeats &&
           length_of(profile, sample) == sample->period;
}

static bool is_in_scheduler(const struct profile *profile, frame_id frame)
{
    static const char *const prefixes[] = {"schedule",       "__schedule",  "preempt_schedule",
                                           "io_schedule",    "__switch_to", "finish_task_switch",
                                           "context_switch", "perf_trace_", "__traceiter_"};
    if (profile_frame_kind(profile, frame) != FRAME_KERNEL)
        return false;
    const char *name = profile_text(profile, profile_function(profile, frame)->symbol);
    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

stack_id wait_skip_scheduler(const struct profile *profile, stack_id stack)
{
    const struct stack *stacks = profile->stacks.items;
    while (stacks[stack].caller && is_in_scheduler(profile, stacks[stack].frame))
        stack = stacks[stack].caller;
    return stack;
}
