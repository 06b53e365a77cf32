#include "report/span_filter.h"

enum { MAX_LISTED_NAMES = 8 };

static bool is_wanted(const struct filter_settings *settings, const char *name)
{
    vector_each (pattern, &settings->spans)
        if (pattern_matches_function(*pattern, name))
            return true;
    return false;
}

static struct error *check_name(const struct profile *profile, const struct map *names,
                                const char *pattern)
{
    SCOPED(buffer) struct buffer known = {0};
    size_t position = 0, count = 0;
    for (struct map_entry *entry; (entry = map_next(names, &position));) {
        const char *name = profile_text(profile, entry->key);
        if (pattern_matches_function(pattern, name))
            return NULL;
        if (++count <= MAX_LISTED_NAMES)
            buffer_put_format(&known, "%s%s", known.count ? ", " : "", name);
    }
    if (!count)
        return error_new("there is no span '%s', nor any other: record with --span FUNCTION, or "
                         "give --markers FILE",
                         pattern);
    return error_new("there is no span '%s'; there %s %s%s", pattern, count == 1 ? "is" : "are",
                     buffer_text(&known), count > MAX_LISTED_NAMES ? ", ..." : "");
}

static void choose(struct span_filter *filter, const struct time_span *span)
{
    if (!map_get(&filter->by_tid, (uint32_t)span->tid))
        map_set(&filter->by_tid, (uint32_t)span->tid, filter->windows.count + 1);
    window_list *windows =
        vector_at(&filter->windows, map_get(&filter->by_tid, (uint32_t)span->tid) - 1);
    vector_push(windows,
                (struct time_window){.start_ns = span->start_ns,
                                     .end_ns = add_saturating(span->start_ns, span->duration_ns),
                                     .includes_end = true});
}

static void note_none_slower(struct profile *profile, uint64_t longest_ns)
{
    OWNED_MEMORY char *text = string_format("no span of that name is so slow: the longest took %s",
                                            duration_format(longest_ns).text);
    profile_add_note(profile, "spans", text);
}

struct error *span_filter_init(struct span_filter *filter, const struct filter_settings *settings,
                               struct profile *profile)
{
    enum { WANTED = 1, UNWANTED };
    *filter = (struct span_filter){.is_set = settings->spans.count};
    if (!filter->is_set)
        return NULL;
    SCOPED(map) struct map names = {0};
    uint64_t longest_ns = 0;
    vector_each (span, &profile->spans) {
        if (!map_get(&names, span->name))
            map_set(&names, span->name,
                    is_wanted(settings, profile_text(profile, span->name)) ? WANTED : UNWANTED);
        if (map_get(&names, span->name) != WANTED)
            continue;
        longest_ns = MAX(longest_ns, span->duration_ns);
        if (span->duration_ns > settings->slower_than_ns || !settings->slower_than_ns)
            choose(filter, span);
    }
    vector_each (pattern, &settings->spans)
        TRY(check_name(profile, &names, *pattern));
    if (!filter->windows.count)
        note_none_slower(profile, longest_ns);
    vector_each (windows, &filter->windows)
        windows_join(windows);
    return NULL;
}

static const window_list *windows_of(const struct span_filter *filter, int32_t tid)
{
    uint64_t index = map_get(&filter->by_tid, (uint32_t)tid);
    return index ? &filter->windows.items[index - 1] : NULL;
}

bool span_filter_pass(const struct span_filter *filter, const struct profile *profile,
                      const struct sample *sample, const struct sink *sink)
{
    const window_list *windows = windows_of(filter, profile->threads.items[sample->thread].tid);
    return windows && windows_pass(windows, profile, sample, sink);
}

static bool holds(const struct span_filter *filter, const struct time_span *span)
{
    const window_list *windows = windows_of(filter, span->tid);
    size_t rank = windows ? vector_rank(windows, start_ns, span->start_ns) : 0;
    return !filter->is_set || (rank && add_saturating(span->start_ns, span->duration_ns) <=
                                           windows->items[rank - 1].end_ns);
}

/* One that holds another comes before it. */
static int compare_spans(const void *left, const void *right)
{
    const struct time_span *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->name, b->name);
}

void span_filter_keep(const struct span_filter *filter, const struct filter *threads,
                      const span_inputs *inputs, struct profile *profile)
{
    SCOPED(map) struct map by_tid = {0};
    for (thread_id id = 1; id < profile->threads.count && profile->spans.count; id++)
        map_set(&by_tid, (uint32_t)profile->threads.items[id].tid, id);
    size_t kept = 0, at = 0;
    vector_each (input, inputs) {
        for (; at < input->end; at++) {
            struct time_span span = profile->spans.items[at];
            struct thread thread = profile->threads.items[map_get(&by_tid, (uint32_t)span.tid)];
            thread.tid = span.tid;
            thread.pid = span.pid = span.pid < 0 && thread.pid ? thread.pid : span.pid;
            if (!filter_accepts_thread(threads, &thread) || !holds(filter, &span))
                continue;
            span.start_ns += input->shift_ns;
            profile->spans.items[kept++] = span;
        }
    }
    profile->spans.count = kept;
    vector_sort(&profile->spans, compare_spans);
}

void span_filter_deinit(struct span_filter *filter)
{
    map_deinit(&filter->by_tid);
    vector_each (windows, &filter->windows)
        vector_free(windows);
    vector_free(&filter->windows);
}
