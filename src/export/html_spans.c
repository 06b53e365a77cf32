#include "export/html_spans.h"

#include "export/html_facts.h"
#include "report/span_kinds.h"

enum { MAX_KINDS = 12, LONGEST_SPANS = 200, TIME_SLICES = 600 };

/* The longest first. A slice of time is drawn as high as its longest, so the rest would not show.
 */
static json_t *chosen_spans(const struct span_kind *kind, uint64_t origin_ns, uint64_t slice_ns)
{
    json_t *list = json_array();
    SCOPED(map) struct map has_span = {0};
    for (size_t rank = 0; rank < kind->spans.count; rank++) {
        const struct time_span *span = kind->spans.items[kind->spans.count - 1 - rank].span;
        if (rank >= LONGEST_SPANS && map_get(&has_span, span->start_ns / slice_ns))
            continue;
        map_set(&has_span, span->start_ns / slice_ns, true);
        json_array_append_new(list, json_pack("[I o i]", (json_int_t)(span->start_ns - origin_ns),
                                              json_count(span->duration_ns), span->tid));
    }
    return list;
}

json_t *html_spans(const struct profile *profile, uint64_t origin_ns)
{
    json_t *list = json_array();
    SCOPED(span_kinds) struct span_kinds kinds = span_kinds_of(profile);
    for (size_t i = 0; i < MIN(kinds.count, MAX_KINDS); i++) {
        const struct span_kind *kind = &kinds.items[i];
        uint64_t range_ns = profile->spans.items[profile->spans.count - 1].start_ns -
                            profile->spans.items[0].start_ns;
        json_array_append_new(list,
                              json_pack("{so so so so so}", "name", html_facts_text(kind->name),
                                        "count", json_count(kind->spans.count), "medianNs",
                                        json_count(span_kind_percentile(kind, 500)), "p99Ns",
                                        json_count(span_kind_percentile(kind, 990)), "longest",
                                        chosen_spans(kind, origin_ns, range_ns / TIME_SLICES + 1)));
    }
    return list;
}
