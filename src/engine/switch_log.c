#include "engine/switch_log.h"

#include "base/sort.h"

static uint64_t read_head(const struct cpu_switches *switches)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&switches->head, __ATOMIC_ACQUIRE);
}

static void collect_cpu(struct switch_log *log, int32_t cpu)
{
    const struct cpu_switches *switches = &log->cpus[cpu];
    struct switch_log_position *position = vector_at(&log->positions, (size_t)cpu);
    uint64_t head = read_head(switches);
    size_t first = log->pending.count;
    for (uint64_t at = position->tail; at < head && head - at < SWITCH_LOG_ENTRIES; at++)
        vector_push(&log->pending,
                    (struct logged_switch){.entry = switches->entries[at % SWITCH_LOG_ENTRIES],
                                           .cpu = cpu});
    if (read_head(switches) - position->tail >= SWITCH_LOG_ENTRIES) {
        log->pending.count = first;
        vector_push(&log->pending,
                    (struct logged_switch){.entry.time_ns = position->time_ns,
                                           .cpu = cpu,
                                           .lost = MIN(MAX(head - position->tail, 1), UINT32_MAX)});
    }
    if (log->pending.count > first)
        position->time_ns = log->pending.items[log->pending.count - 1].entry.time_ns;
    position->tail = head;
}

void switch_log_collect(struct switch_log *log)
{
    size_t left = log->pending.count - log->next;
    if (left)
        memmove(log->pending.items, log->pending.items + log->next,
                left * sizeof *log->pending.items);
    log->pending.count = left;
    log->next = 0;
    for (size_t cpu = 0; cpu < log->cpu_count; cpu++)
        collect_cpu(log, (int32_t)cpu);
    if (log->pending.count > left)
        sort_by_leading_key(log->pending.items, log->pending.count, sizeof *log->pending.items);
}

bool switch_log_next(struct switch_log *log, uint64_t time_ns, struct record *out)
{
    if (log->next == log->pending.count || log->pending.items[log->next].entry.time_ns > time_ns)
        return false;
    const struct logged_switch *next = &log->pending.items[log->next++];
    out->kind = next->lost ? RECORD_LOST : RECORD_SWITCH;
    out->time_ns = next->entry.time_ns;
    out->pid = next->entry.pid;
    out->tid = next->entry.tid;
    out->cpu = next->cpu;
    if (next->lost) {
        out->lost.count = next->lost;
    } else {
        out->context_switch.is_out = next->entry.kind != SWITCH_IN;
        out->context_switch.is_preempted = next->entry.kind == SWITCH_PREEMPTED;
    }
    return true;
}

void switch_log_deinit(struct switch_log *log)
{
    vector_free(&log->positions);
    vector_free(&log->pending);
}
