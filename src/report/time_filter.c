#include "report/time_filter.h"

static const struct time_window all_time = {.end_ns = UINT64_MAX, .includes_end = true};

static uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return a + MIN(b, UINT64_MAX - a);
}

/* A row that adds up several waits does not say when each was. */
static struct time_window window_of(const struct profile *profile, const struct sample *sample)
{
    uint32_t flags = profile->events.items[sample->event].flags;
    uint64_t time_ns = sample->time_ns;
    uint64_t length_ns =
        (flags & EVENT_OFF_CPU) && time_ns && !sample->repeats ? sample->period : 0;
    if (flags & EVENT_STAMPED_AT_START)
        return (struct time_window){.start_ns = time_ns,
                                    .end_ns = add_saturating(time_ns, length_ns)};
    return (struct time_window){.start_ns = time_ns - MIN(length_ns, time_ns), .end_ns = time_ns};
}

static struct time_window placed(const window_list *list, size_t index, uint64_t origin_ns)
{
    struct time_window window = all_time;
    if (!list->count)
        return window;
    const struct time_window *given = &list->items[index];
    if (given->has_start)
        window.start_ns = add_saturating(origin_ns, given->start_ns);
    if (given->has_end) {
        window.end_ns = add_saturating(origin_ns, given->end_ns);
        window.includes_end = given->includes_end;
    }
    return window;
}

static bool ends_before(struct time_window a, struct time_window b)
{
    return a.end_ns != b.end_ns ? a.end_ns < b.end_ns : a.includes_end < b.includes_end;
}

static bool holds(struct time_window window, uint64_t time_ns)
{
    return time_ns >= window.start_ns &&
           (time_ns < window.end_ns || (time_ns == window.end_ns && window.includes_end));
}

static int compare_starts(const void *left, const void *right)
{
    const struct time_window *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns);
}

/* What is in two windows must count once. */
static void join_overlapping(window_list *windows)
{
    vector_sort(windows, compare_starts);
    size_t kept = 0;
    vector_each (window, windows) {
        struct time_window *last = kept ? &windows->items[kept - 1] : NULL;
        if (!last || window->start_ns > last->end_ns) {
            windows->items[kept++] = *window;
        } else if (ends_before(*last, *window)) {
            last->end_ns = window->end_ns;
            last->includes_end = window->includes_end;
        }
    }
    windows->count = kept;
}

static void place_windows(struct time_filter *filter, uint64_t origin_ns)
{
    const struct time_filter_settings *settings = filter->settings;
    for (size_t i = 0; i < MAX(settings->by_clock.count, 1); i++) {
        for (size_t j = 0; j < MAX(settings->elapsed.count, 1); j++) {
            struct time_window a = placed(&settings->by_clock, i, 0);
            struct time_window b = placed(&settings->elapsed, j, origin_ns);
            struct time_window both = ends_before(a, b) ? a : b;
            both.start_ns = MAX(a.start_ns, b.start_ns);
            if (holds(both, both.start_ns))
                vector_push(&filter->windows, both);
        }
    }
    join_overlapping(&filter->windows);
    filter->has_begun = true;
}

bool time_filter_pass(struct time_filter *filter, const struct sample *sample,
                      const struct sink *sink)
{
    struct time_window own = window_of(filter->profile, sample);
    if (UNLIKELY(!filter->has_begun))
        place_windows(filter, own.start_ns);
    bool has_passed = false;
    vector_each (window, &filter->windows) {
        if (own.start_ns == own.end_ns && holds(*window, own.start_ns)) {
            sink->sample(sink->context, sample);
            return true;
        }
        uint64_t start_ns = MAX(own.start_ns, window->start_ns);
        uint64_t end_ns = MIN(own.end_ns, window->end_ns);
        if (start_ns >= end_ns)
            continue;
        struct sample part = *sample;
        part.period = end_ns - start_ns;
        part.time_ns = sample->time_ns == own.start_ns ? start_ns : end_ns;
        sink->sample(sink->context, &part);
        has_passed = true;
    }
    return has_passed;
}

void time_filter_deinit(struct time_filter *filter)
{
    vector_free(&filter->windows);
}
