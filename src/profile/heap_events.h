/* The events and fields of heap samples. docs/format.md says what each holds. */
#pragma once

#include "profile/profile.h"

/* Recordings store these values, as an event's `config1`. */
enum heap_event {
    HEAP_NONE,
    HEAP_ALLOC,
    HEAP_LIVE,
    HEAP_PEAK,
    /* The rest have no stacks, and serve to work those out: see heap_ledger.h. */
    HEAP_FREE,
    HEAP_EXIT,
    HEAP_EXEC,
    HEAP_ANON_RSS,
    HEAP_FILE_RSS,
    HEAP_EVENT_COUNT
};

/* The kind of a note on what was not seen, and the way to see it. */
#define HEAP_NOTE "heap"
#define HEAP_REMEDY "'sonde record -e page-faults' shows who touched new memory"
/* Only with -p: how many running processes the recorder attached to. */
#define HEAP_ATTACHED_PROPERTY "heap_attached"

#define FIELD_BLOCK "block"
#define FIELD_SIZE "size"
#define FIELD_ALLOCATIONS "allocations"
#define FIELD_ERROR "error"

static inline enum heap_event event_heap_kind(const struct event *event)
{
    return event->flags & EVENT_HEAP && event->config1 < HEAP_EVENT_COUNT ? event->config1
                                                                          : HEAP_NONE;
}

/** Whether it serves only to work out other events, and is no part of what readers show. */
static inline bool event_is_bookkeeping(const struct event *event)
{
    return event->flags & EVENT_HEAP && event->config1 > HEAP_PEAK;
}

/** Find or add the event, for samples that are @p interval bytes apart on average. */
event_id heap_event_intern(struct profile *profile, enum heap_event kind, uint64_t interval);
/** That of its first event of the heap, or 0. */
uint64_t heap_interval_of(const struct profile *profile);
/** The value of a numeric field, or 0. */
uint64_t heap_sample_number(const struct profile *profile, const struct sample *sample,
                            const char *name);
/** The bytes that a sampled block of @p size stands for. */
uint64_t heap_sample_period(uint64_t size, uint64_t interval);
