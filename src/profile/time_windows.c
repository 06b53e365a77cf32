#include "profile/time_windows.h"

#include "profile/wait.h"

/* A row that adds up several waits does not say when each was. */
struct time_window window_of(const struct profile *profile, const struct sample *sample)
{
    uint32_t flags = profile->events.items[sample->event].flags;
    uint64_t time_ns = sample->time_ns;
    uint64_t length_ns = time_ns && sample_is_one_wait(profile, sample) ? sample->period : 0;
    if (flags & EVENT_STAMPED_AT_START)
        return (struct time_window){.start_ns = time_ns,
                                    .end_ns = add_saturating(time_ns, length_ns)};
    return (struct time_window){.start_ns = time_ns - MIN(length_ns, time_ns), .end_ns = time_ns};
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
void windows_join(window_list *windows)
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

void windows_add_overlap(window_list *windows, struct time_window a, struct time_window b)
{
    struct time_window both = ends_before(a, b) ? a : b;
    both.start_ns = MAX(a.start_ns, b.start_ns);
    if (holds(both, both.start_ns))
        vector_push(windows, both);
}

/* No window before this one lasts until @p time_ns. */
static size_t first_to_reach(const window_list *windows, uint64_t time_ns)
{
    return time_ns ? vector_rank(windows, end_ns, time_ns - 1) : 0;
}

bool windows_touch(const window_list *windows, uint64_t start_ns, uint64_t end_ns)
{
    size_t at = first_to_reach(windows, start_ns);
    return at < windows->count && windows->items[at].start_ns <= end_ns;
}

bool windows_pass(const window_list *windows, const struct profile *profile,
                  const struct sample *sample, const struct sink *sink)
{
    struct time_window own = window_of(profile, sample);
    bool has_passed = false;
    for (size_t at = first_to_reach(windows, own.start_ns);
         at < windows->count && windows->items[at].start_ns <= own.end_ns; at++) {
        const struct time_window *window = &windows->items[at];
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
