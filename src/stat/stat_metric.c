#include "stat/stat_metric.h"

#include "base/clock.h"

#define HARDWARE(name) PERF_COUNT_HW_##name
#define CACHE_MISS ((uint64_t)PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

static const struct ratio {
    uint32_t event, base;
    struct stat_metric metric;
} ratios[] = {
    {.event = HARDWARE(INSTRUCTIONS),
     .base = HARDWARE(CPU_CYCLES),
     .metric = {.unit = "insn per cycle"}},
    {.event = HARDWARE(BRANCH_MISSES),
     .base = HARDWARE(BRANCH_INSTRUCTIONS),
     .metric = {.value = 0, .unit = "of all branches", .is_percent = true}},
    {.event = HARDWARE(CACHE_MISSES),
     .base = HARDWARE(CACHE_REFERENCES),
     .metric = {.value = 0, .unit = "of all cache refs", .is_percent = true}},
    {.event = HARDWARE(STALLED_CYCLES_FRONTEND),
     .base = HARDWARE(CPU_CYCLES),
     .metric = {.value = 0, .unit = "frontend cycles idle", .is_percent = true}},
    {.event = HARDWARE(STALLED_CYCLES_BACKEND),
     .base = HARDWARE(CPU_CYCLES),
     .metric = {.value = 0, .unit = "backend cycles idle", .is_percent = true}},
};

/* The event that @p attr is measured against: on the same PMU, with the same exclusions. */
static bool find_base(struct perf_event_attr *attr, struct stat_metric *metric)
{
    if (attr->type == PERF_TYPE_HW_CACHE && (attr->config & CACHE_MISS)) {
        attr->config &= ~CACHE_MISS;
        *metric = (struct stat_metric){.value = 0, .unit = "of all accesses", .is_percent = true};
        return true;
    }
    for (size_t i = 0; attr->type == PERF_TYPE_HARDWARE && i < ARRAY_COUNT(ratios); i++) {
        if ((uint32_t)attr->config == ratios[i].event) {
            attr->config = attr->config - ratios[i].event + ratios[i].base;
            *metric = ratios[i].metric;
            return true;
        }
    }
    return false;
}

static bool counts_the_same(const struct event_spec *a, const struct event_spec *b)
{
    return a->attr.type == b->attr.type && a->attr.config == b->attr.config &&
           a->attr.exclude_user == b->attr.exclude_user &&
           a->attr.exclude_kernel == b->attr.exclude_kernel &&
           (!a->cpus || !b->cpus || memcmp(a->cpus, b->cpus, sizeof *a->cpus) == 0);
}

static struct stat_metric ratio_of(const struct stat_row *row, const stat_rows *rows,
                                   const struct event_list *events)
{
    struct event_spec wanted = events->items[row->key.event];
    struct stat_metric metric;
    if (!find_base(&wanted.attr, &metric))
        return (struct stat_metric){0};
    for (struct stat_key key = {.event = 0, .cpu = row->key.cpu, .tid = row->key.tid};
         key.event < events->count; key.event++) {
        const struct stat_row *base =
            counts_the_same(&events->items[key.event], &wanted) ? stat_rows_find(rows, key) : NULL;
        if (base && base->value > 0) {
            metric.value = row->value / base->value * (metric.is_percent ? 100 : 1);
            return metric;
        }
    }
    return (struct stat_metric){0};
}

static struct stat_metric rate_of(double count, double ns)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    double rate = count / ns * NS_PER_SECOND;
    size_t unit = 0;
    for (; rate >= 1000 && unit + 1 < ARRAY_COUNT(units); unit++)
        rate /= 1000;
    return (struct stat_metric){.value = rate, .unit = units[unit]};
}

struct stat_metric stat_metric_of(const struct stat_row *row, const stat_rows *rows,
                                  const struct event_list *events, double elapsed_ns)
{
    const struct event_spec *event = &events->items[row->key.event];
    if (!row->is_counted || !row->enabled_ns || event->scale)
        return (struct stat_metric){0};
    if (event_counts_time(&event->attr))
        return (struct stat_metric){.value = row->value / MAX(elapsed_ns, 1),
                                    .unit = "CPUs utilized"};
    /* An event is enabled for as long as its targets are on a CPU, which is the clock's count. */
    if (event->attr.type == PERF_TYPE_HARDWARE &&
        (uint32_t)event->attr.config == HARDWARE(CPU_CYCLES))
        return (struct stat_metric){.value = row->value / row->enabled_ns, .unit = "GHz"};
    struct stat_metric ratio = ratio_of(row, rows, events);
    return ratio.unit ? ratio : rate_of(row->value, row->enabled_ns);
}
