#include "import/perf_events.h"

#include "perf/event_names.h"
#include "profile/perf_event.h"

#include <inttypes.h>

/* simpleperf's period for a counter that is only read. perf's is 0. */
#define ENDLESS_PERIOD (UINT64_C(1) << 62)

static char *generic_name(const struct perf_event_attr *attr, bool is_simpleperf)
{
    /* On hybrid CPUs the upper half of a generic event's config is the PMU. */
    uint64_t config = event_is_generic_hardware(attr) ? (uint32_t)attr->config : attr->config;
    if (is_simpleperf && attr->type == PERF_TYPE_HARDWARE && config == PERF_COUNT_HW_CPU_CYCLES)
        return string_copy("cpu-cycles");
    SCOPED(event_list) struct event_list known = {0};
    event_names_list(&known);
    vector_each (event, &known)
        if (event->attr.type == attr->type && event->attr.config == config)
            return string_copy(event->name);
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return string_format("tracepoint-%" PRIu64, config);
    if (attr->type == PERF_TYPE_RAW)
        return string_format("r%" PRIx64, config);
    return string_format("pmu-%u/config=0x%" PRIx64 "/", attr->type, config);
}

/* The table of perf 3.4 does not tell cycles from cpu-clock, whose configs are equal. */
static string_id listed_name(const struct perf_header *header, const struct perf_event_attr *attr)
{
    string_id listed = map_get(&header->names_by_config, attr->config);
    for (size_t i = 0; listed && i < header->attrs.count; i++) {
        const struct perf_event_attr *other = &header->attrs.items[i].attr;
        if (other->config == attr->config && other->type != attr->type)
            return 0;
    }
    return listed;
}

static string_id name_of(const struct perf_header *header, const struct perf_attr *event)
{
    string_id name = event->name ? event->name : listed_name(header, &event->attr);
    const struct trace_format *format =
        tracing_data_find(&header->tracing_data, event->attr.config);
    if (!name && format && event->attr.type == PERF_TYPE_TRACEPOINT)
        return profile_intern(header->profile, format->name);
    OWNED_MEMORY char *generic = name ? NULL : generic_name(&event->attr, header->is_simpleperf);
    return name ? name : profile_intern(header->profile, generic);
}

static bool is_off_cpu(const struct perf_events *events, const struct perf_event_attr *attr,
                       const char *name)
{
    /* The form of `perf record --off-cpu` that hides its periods in raw data is not decoded. */
    if (strcmp(name, "offcpu-time") == 0)
        return !(attr->sample_type & PERF_SAMPLE_RAW);
    return strcmp(name, PERF_OFF_CPU_NAME) == 0 ||
           (events->has_off_cpu && strcmp(name, "sched:sched_switch") == 0);
}

static bool is_follower(struct perf_events *events, const struct perf_event_attr *attr)
{
    if (events->leader_reads_group &&
        (!attr->sample_period || attr->sample_period >= ENDLESS_PERIOD))
        return true;
    events->leader_reads_group =
        (attr->sample_type & PERF_SAMPLE_READ) && (attr->read_format & PERF_FORMAT_GROUP);
    return false;
}

void perf_events_add(struct perf_events *events, const struct perf_header *header)
{
    struct profile *profile = header->profile;
    OWNED_VECTOR VECTOR(struct event) described = {0};
    for (size_t position = events->ids.count; position < header->attrs.count; position++) {
        const struct perf_attr *added = &header->attrs.items[position];
        const char *name = profile_text(profile, name_of(header, added));
        struct event event = event_from_attr(profile, name, &added->attr, position);
        if (is_off_cpu(events, &added->attr, name))
            event.flags |= EVENT_OFF_CPU | EVENT_COUNTS_TIME;
        if (strcmp(name, PERF_PREEMPTED_NAME) == 0)
            event.flags |= EVENT_OFF_CPU | EVENT_PREEMPTED | EVENT_COUNTS_TIME;
        /* simpleperf's sample of a wait is the switch with which it begins. */
        if (events->has_off_cpu && (event.flags & EVENT_OFF_CPU))
            event.flags |= EVENT_STAMPED_AT_START;
        if (is_follower(events, &added->attr)) {
            event.flags |= EVENT_FOLLOWER;
            event.period = 0;
        }
        vector_push(&described, event);
    }
    if (!described.count)
        return;
    vector_reserve(&events->ids, header->attrs.count);
    profile_intern_events(profile, described.items, described.count,
                          events->ids.items + events->ids.count);
    events->ids.count += described.count;
}

static uint64_t growth(struct perf_events *events, uint64_t counter, uint64_t count)
{
    uint64_t last = map_get(&events->last_counts, counter);
    map_set(&events->last_counts, counter, count);
    return count - MIN(count, last);
}

uint64_t perf_events_read_counters(struct perf_events *events, const struct perf_header *header,
                                   size_t index, const struct record *sample,
                                   uint64_t followers[SAMPLE_MAX_COUNTERS])
{
    const struct perf_event_attr *attr = &header->attrs.items[index].attr;
    uint64_t format = attr->read_format, own = 0;
    if (!(format & PERF_FORMAT_ID) || !(format & PERF_FORMAT_GROUP))
        return 0;
    struct cursor cursor = cursor_over(span_from(sample->parts[PART_COUNTERS], 8));
    cursor_take(&cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED ? 8 : 0);
    cursor_take(&cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING ? 8 : 0);
    while (cursor.left) {
        uint64_t count = cursor_u64(&cursor), id = cursor_u64(&cursor);
        cursor_take(&cursor, format & PERF_FORMAT_LOST ? 8 : 0);
        /* Inherited counters share an id, and each counts for its own thread. */
        uint64_t grown = growth(events, attr->inherit ? id ^ map_key(sample->tid, 0) : id, count);
        uint64_t distance = map_get(&header->indexes_by_id, id) - 1 - index;
        if (!distance)
            own = grown;
        else if (distance <= SAMPLE_MAX_COUNTERS)
            followers[distance - 1] = grown;
    }
    return own;
}

void perf_events_deinit(struct perf_events *events)
{
    vector_free(&events->ids);
    map_deinit(&events->last_counts);
}
