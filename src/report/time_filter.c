#include "report/time_filter.h"

#include "base/clock.h"

#define DAY_NS (86400 * NS_PER_SECOND)

/* Within the day that begins an hour before the recording. */
static uint64_t wall_time_of_day(uint64_t start_wall_ns, uint64_t time_ns)
{
    uint64_t earliest_ns = start_wall_ns - MIN(start_wall_ns, DAY_NS / 24);
    uint64_t wall_ns = earliest_ns - earliest_ns % DAY_NS + time_ns;
    return wall_ns < earliest_ns ? wall_ns + DAY_NS : wall_ns;
}

static uint64_t place(struct time_filter *filter, struct moment moment, uint64_t first_ns)
{
    if (moment.base == TIME_BY_CLOCK || moment.base == TIME_ELAPSED)
        return add_saturating(moment.base == TIME_ELAPSED ? first_ns : 0, moment.ns);
    uint64_t start_ns = profile_number(filter->profile, "start_ns", 0);
    uint64_t start_wall_ns = profile_number(filter->profile, "start_wall_ns", 0);
    /* The samples may be stamped by the wall clock. */
    if (moment.base == TIME_UNIX_SECONDS && first_ns >= moment.ns / 2)
        return moment.ns;
    filter->lacks_wall_clock |= !start_wall_ns;
    uint64_t wall_ns =
        moment.base == TIME_OF_DAY ? wall_time_of_day(start_wall_ns, moment.ns) : moment.ns;
    return wall_ns >= start_wall_ns ? add_saturating(start_ns, wall_ns - start_wall_ns)
                                    : start_ns - MIN(start_ns, start_wall_ns - wall_ns);
}

static struct time_window placed(struct time_filter *filter, const struct time_range_option *given,
                                 uint64_t first_ns)
{
    bool has_end = given->end.base;
    return (struct time_window){
        .start_ns = given->start.base ? place(filter, given->start, first_ns) : 0,
        .end_ns = has_end ? place(filter, given->end, first_ns) : UINT64_MAX,
        .includes_end = !has_end || given->end.base != TIME_ELAPSED};
}

static void narrow(struct time_filter *filter, const struct time_range_option *ranges, size_t count,
                   uint64_t first_ns)
{
    if (!count)
        return;
    OWNED_VECTOR window_list before = filter->windows;
    filter->windows = (window_list){0};
    for (size_t i = 0; i < count; i++)
        vector_each (window, &before)
            windows_add_overlap(&filter->windows, *window, placed(filter, &ranges[i], first_ns));
}

static void place_windows(struct time_filter *filter, uint64_t first_ns)
{
    const struct time_filter_settings *settings = filter->settings;
    vector_push(&filter->windows, (struct time_window){.end_ns = UINT64_MAX, .includes_end = true});
    narrow(filter, settings->by_clock.items, settings->by_clock.count, first_ns);
    narrow(filter, settings->elapsed.items, settings->elapsed.count, first_ns);
    narrow(filter, &settings->by_wall_clock, 1, first_ns);
    windows_join(&filter->windows);
    filter->has_begun = true;
}

bool time_filter_pass(struct time_filter *filter, const struct sample *sample,
                      const struct sink *sink)
{
    if (UNLIKELY(!filter->has_begun))
        place_windows(filter, window_of(filter->profile, sample).start_ns);
    return windows_pass(&filter->windows, filter->profile, sample, sink);
}

struct time_window time_filter_extent(struct time_filter *filter, const struct sample *sample)
{
    if (!filter->has_begun)
        place_windows(filter, sample->time_ns);
    if (!filter->windows.count)
        return (struct time_window){.start_ns = UINT64_MAX};
    struct time_window last = filter->windows.items[filter->windows.count - 1];
    return (struct time_window){.start_ns = filter->windows.items[0].start_ns,
                                .end_ns = last.end_ns - !last.includes_end,
                                .includes_end = true};
}

bool time_filter_touches(struct time_filter *filter, const struct time_span *span)
{
    if (!filter->has_begun)
        place_windows(filter, span->start_ns);
    return windows_touch(&filter->windows, span->start_ns,
                         add_saturating(span->start_ns, span->duration_ns));
}

void time_filter_deinit(struct time_filter *filter)
{
    vector_free(&filter->windows);
}
