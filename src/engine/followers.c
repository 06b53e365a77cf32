#include "engine/followers.h"

struct totals {
    struct totals *next;
    uint64_t id; /* of the leader on one CPU */
    uint64_t counts[SAMPLE_MAX_COUNTERS];
};

static struct totals *totals_of(struct followers *followers, const struct record *sample)
{
    uint32_t owner = followers->is_per_thread ? sample->tid : sample->cpu;
    struct totals *first = map_get_pointer(&followers->by_thread, owner);
    for (struct totals *totals = first; totals; totals = totals->next)
        if (totals->id == sample->id)
            return totals;
    struct totals *added = NEW(struct totals);
    *added = (struct totals){.next = first, .id = sample->id};
    map_set_pointer(&followers->by_thread, owner, added);
    return added;
}

void followers_read(struct followers *followers, const struct perf_event_attr *leader,
                    struct record *sample)
{
    struct totals *totals = totals_of(followers, sample);
    size_t lost_size = leader->read_format & PERF_FORMAT_LOST ? 8 : 0, count = 0;
    /* After the number of members, and the leader's own. */
    struct cursor cursor = cursor_over(span_from(sample->parts[PART_COUNTERS], 16 + lost_size));
    for (; cursor.left && count < SAMPLE_MAX_COUNTERS; count++) {
        uint64_t total = cursor_u64(&cursor);
        cursor_take(&cursor, lost_size);
        followers->growth[count] = total - MIN(total, totals->counts[count]);
        totals->counts[count] = total;
    }
    sample->parts[PART_COUNTERS] = (struct span){(const uint8_t *)followers->growth, count * 8};
    sample->sample.counters_are_growth = true;
}

static void free_totals(struct totals *totals)
{
    while (totals) {
        struct totals *next = totals->next;
        free(totals);
        totals = next;
    }
}

void followers_forget_thread(struct followers *followers, int32_t tid)
{
    if (!followers->is_per_thread || !followers->by_thread.count)
        return;
    free_totals(map_get_pointer(&followers->by_thread, (uint32_t)tid));
    map_set(&followers->by_thread, (uint32_t)tid, 0);
}

void followers_deinit(struct followers *followers)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&followers->by_thread, &position));)
        free_totals(map_entry_pointer(entry));
    map_deinit(&followers->by_thread);
}
