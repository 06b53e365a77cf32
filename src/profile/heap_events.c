#include "profile/heap_events.h"

#include "profile/fields.h"

#include <linux/perf_event.h>
#include <math.h>

event_id heap_event_intern(struct profile *profile, enum heap_event kind, uint64_t interval)
{
    static const char *const names[] = {
        [HEAP_ALLOC] = "alloc",       [HEAP_LIVE] = "live",        [HEAP_PEAK] = "peak",
        [HEAP_FREE] = "heap-free",    [HEAP_EXIT] = "heap-exit",   [HEAP_EXEC] = "heap-exec",
        [HEAP_ANON_RSS] = "rss-anon", [HEAP_FILE_RSS] = "rss-file"};
    struct event event = {.name = profile_intern(profile, names[kind]),
                          .type = PERF_TYPE_SOFTWARE,
                          .config = PERF_COUNT_SW_DUMMY,
                          .config1 = kind,
                          .period = interval,
                          .flags = EVENT_HEAP | EVENT_COUNTS_BYTES | EVENT_NO_KERNEL};
    return row_set_intern(&profile->events, event);
}

uint64_t heap_interval_of(const struct profile *profile)
{
    vector_each (event, &profile->events)
        if (event->flags & EVENT_HEAP)
            return event->period;
    return 0;
}

uint64_t heap_sample_number(const struct profile *profile, const struct sample *sample,
                            const char *name)
{
    const struct sample_field *field = field_find(profile, sample, name);
    return field && field->unit <= UNIT_BYTES ? field->value : 0;
}

/* Its size over the chance that it had. */
uint64_t heap_sample_period(uint64_t size, uint64_t interval)
{
    if (interval <= 1 || !size || size / 64 > interval)
        return size;
    return round(size / -expm1(-(double)size / interval));
}
