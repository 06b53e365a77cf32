#include "report/span_kinds.h"

#include "base/sort.h"
#include "profile/time_windows.h"

void span_kinds_deinit(struct span_kinds *kinds)
{
    vector_each (kind, kinds)
        vector_free(&kind->spans);
    vector_free(kinds);
}

static int compare_totals(const void *left, const void *right)
{
    const struct span_kind *a = left, *b = right;
    return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name);
}

struct span_kinds span_kinds_of(const struct profile *profile)
{
    struct span_kinds kinds = {0};
    SCOPED(map) struct map by_name = {0};
    vector_each (span, &profile->spans) {
        if (!map_get(&by_name, span->name))
            map_set(&by_name, span->name, kinds.count + 1);
        struct span_kind *kind = vector_at(&kinds, map_get(&by_name, span->name) - 1);
        kind->name = profile_text(profile, span->name);
        kind->total_ns = add_saturating(kind->total_ns, span->duration_ns);
        vector_push(&kind->spans, (struct ranked_span){span->duration_ns, span});
    }
    vector_each (kind, &kinds)
        sort_by_leading_key(kind->spans.items, kind->spans.count, sizeof *kind->spans.items);
    vector_sort(&kinds, compare_totals);
    return kinds;
}

uint64_t span_kind_percentile(const struct span_kind *kind, unsigned per_mille)
{
    uint64_t rank = ((uint64_t)kind->spans.count * per_mille + 999) / 1000;
    return kind->spans.items[MAX(rank, 1) - 1].duration_ns;
}
