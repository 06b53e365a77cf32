#include "import/perf_lookahead.h"

/* NULL for 0, and for a record that has gone on. */
static struct held_record *numbered(struct lookahead *lookahead, uint64_t number)
{
    if (number <= lookahead->departed + lookahead->first)
        return NULL;
    return &lookahead->held.items[number - 1 - lookahead->departed];
}

/* Samples with another cookie have lost their chain. */
static void end_chain_waits(struct lookahead *lookahead, uint32_t tid, uint64_t cookie,
                            struct span chain)
{
    struct held_record *sample = numbered(lookahead, map_get(&lookahead->chain_waits, tid));
    for (; sample; sample = numbered(lookahead, sample->earlier)) {
        sample->waits_for_chain = false;
        if (sample->cookie == cookie)
            sample->user_chain = chain;
    }
    map_set(&lookahead->chain_waits, tid, 0);
}

static void end_cpu_wait(struct lookahead *lookahead, uint32_t tid, uint64_t time_ns)
{
    struct held_record *sample = numbered(lookahead, map_get(&lookahead->cpu_waits, tid));
    if (sample) {
        sample->waits_for_cpu = false;
        sample->off_cpu_ns = time_ns - MIN(time_ns, sample->stored.time_ns);
    }
    map_set(&lookahead->cpu_waits, tid, 0);
}

static void end_waits(struct lookahead *lookahead, const struct record *record)
{
    if (record->kind == RECORD_EXIT)
        end_chain_waits(lookahead, record->tid, 0, (struct span){0});
    else if (record->kind == RECORD_IGNORED && record->parts[PART_CHAIN].bytes)
        end_chain_waits(lookahead, record->tid, record->sample.cookie, record->parts[PART_CHAIN]);
    else if (record->kind == RECORD_SAMPLE ||
             (record->kind == RECORD_SWITCH && !record->context_switch.is_out))
        end_cpu_wait(lookahead, record->tid, record->time_ns);
}

bool lookahead_hold(struct lookahead *lookahead, const struct stored_record *stored,
                    const struct record *record, bool leaves_cpu)
{
    uint64_t cookie = record->kind == RECORD_SAMPLE ? record->sample.cookie : 0;
    if (LIKELY(lookahead->first == lookahead->held.count && !cookie && !leaves_cpu))
        return false;
    end_waits(lookahead, record);
    uint32_t tid = record->tid;
    vector_push(&lookahead->held,
                (struct held_record){.stored = *stored,
                                     .cookie = cookie,
                                     .earlier = map_get(&lookahead->chain_waits, tid),
                                     .waits_for_chain = cookie,
                                     .waits_for_cpu = leaves_cpu});
    lookahead->copied_bytes += stored_record_copied_bytes(stored);
    uint64_t number = lookahead->departed + lookahead->held.count;
    if (cookie)
        map_set(&lookahead->chain_waits, tid, number);
    if (leaves_cpu)
        map_set(&lookahead->cpu_waits, tid, number);
    return true;
}

bool lookahead_next(struct lookahead *lookahead, bool is_end, struct held_record *out)
{
    struct held_record *all = lookahead->held.items;
    size_t count = lookahead->held.count - lookahead->first;
    if (!count)
        return false;
    *out = all[lookahead->first];
    bool is_full = count >= WINDOW_RECORDS || lookahead->copied_bytes >= WINDOW_COPIED_BYTES;
    if ((out->waits_for_chain || out->waits_for_cpu) && !is_end && !is_full)
        return false;
    uint64_t now_ns = all[lookahead->held.count - 1].stored.time_ns;
    if (out->waits_for_cpu && !is_end)
        out->off_cpu_ns = now_ns - MIN(now_ns, out->stored.time_ns);
    lookahead->copied_bytes -= stored_record_copied_bytes(&out->stored);
    if (++lookahead->first > count / 4) {
        memmove(all, all + lookahead->first, (count - 1) * sizeof *all);
        lookahead->departed += lookahead->first;
        lookahead->held.count = count - 1;
        lookahead->first = 0;
    }
    return true;
}

void lookahead_deinit(struct lookahead *lookahead)
{
    vector_free(&lookahead->held);
    map_deinit(&lookahead->chain_waits);
    map_deinit(&lookahead->cpu_waits);
}
