#include "engine/heap_reader.h"

#include "base/clock.h"
#include "os/proc.h"

#define YOUTH_NS (100 * NS_PER_MS)
#define RSS_PERIOD_NS (40 * NS_PER_MS)
/* With many processes, each is measured less often. */
#define RSS_PERIOD_EACH_NS (2 * NS_PER_MS)

/* A part of an anonymous mapping. */
struct range {
    uint64_t start, end;
    uint32_t block;
};

struct heap_process {
    uint64_t incarnation, began_ns, due_ns;
    uint64_t anon_bytes, file_bytes, allocated_bytes;
    VECTOR(struct range) ranges; /* in order and apart */
    bool has_exited;             /* and that has been told */
    bool is_gone;                /* but its last messages may still be in the channel */
};

struct heap_reader {
    struct queue *queue;
    uint64_t interval;
    event_id events[HEAP_EVENT_COUNT];
    struct map processes_by_pid;
    uint64_t newest_ns, largest_bytes;
};

struct heap_reader *heap_reader_create(struct queue *queue, struct profile *profile,
                                       uint64_t interval)
{
    struct heap_reader *reader = NEW(struct heap_reader);
    *reader =
        (struct heap_reader){.queue = queue, .interval = interval, .newest_ns = monotonic_ns()};
    for (enum heap_event kind = HEAP_ALLOC; kind < HEAP_EVENT_COUNT; kind++)
        reader->events[kind] = heap_event_intern(profile, kind, interval);
    return reader;
}

static void process_destroy(struct heap_process *process)
{
    vector_free(&process->ranges);
    free(process);
}

void heap_reader_destroy(struct heap_reader *reader)
{
    if (!reader)
        return;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&reader->processes_by_pid, &position));)
        process_destroy(map_entry_pointer(entry));
    map_deinit(&reader->processes_by_pid);
    free(reader);
}

static void push(struct heap_reader *reader, const struct record *when, enum heap_event kind,
                 uint32_t block, uint64_t bytes)
{
    queue_push(reader->queue, &(struct record){.kind = RECORD_HEAP,
                                               .event = reader->events[kind],
                                               .time_ns = when->time_ns,
                                               .pid = when->pid,
                                               .sample = {.block = block, .period = bytes}});
}

static struct heap_process *process_of(struct heap_reader *reader,
                                       const struct sampler_message *message,
                                       const struct record *record)
{
    struct heap_process *process = map_get_pointer(&reader->processes_by_pid, record->pid);
    if (process && process->incarnation == message->incarnation)
        return process;
    if (process && !process->has_exited)
        push(reader, record, message->parent_pid ? HEAP_EXIT : HEAP_EXEC, 0, 0);
    if (process)
        process_destroy(process);
    process = NEW(struct heap_process);
    process->incarnation = message->incarnation;
    reader->newest_ns = process->began_ns = monotonic_ns();
    map_set_pointer(&reader->processes_by_pid, record->pid, process);
    return process;
}

static void insert_range(struct heap_process *process, size_t index, struct range range)
{
    vector_push(&process->ranges, range);
    struct range *at = process->ranges.items + index;
    memmove(at + 1, at, (process->ranges.count - 1 - index) * sizeof *at);
    *at = range;
}

/* Free these pages, but for blocks after a @p horizon. False if none of them was mapped. */
static bool unmap(struct heap_reader *reader, struct heap_process *process,
                  const struct record *when, struct range gone, uint32_t horizon)
{
    bool has_found = false;
    for (size_t i = vector_rank(&process->ranges, end, gone.start);
         gone.start < gone.end && i < process->ranges.count &&
         process->ranges.items[i].start < gone.end;
         i++) {
        struct range *at = &process->ranges.items[i], old = *at;
        if (horizon && (int32_t)(old.block - horizon) > 0)
            continue;
        has_found = true;
        push(reader, when, HEAP_FREE, old.block,
             MIN(old.end, gone.end) - MAX(old.start, gone.start));
        if (old.start < gone.start)
            at->end = gone.start;
        else
            memmove(at, at + 1, (--process->ranges.count - i--) * sizeof *at);
        if (old.end > gone.end)
            insert_range(process, ++i, (struct range){gone.end, old.end, old.block});
    }
    return has_found;
}

static struct range pages_of(uint64_t address, uint64_t size, uint32_t block)
{
    uint64_t page = getpagesize();
    return (struct range){address, (address + size + page - 1) & -page, block};
}

static void push_block(struct heap_reader *reader, struct heap_process *process,
                       struct record *sample, uint32_t block, uint64_t size, uint64_t period)
{
    sample->event = reader->events[HEAP_ALLOC];
    sample->sample.block = block;
    sample->sample.block_size = size;
    sample->sample.period = period;
    queue_push(reader->queue, sample);
    process->allocated_bytes += period;
    reader->largest_bytes = MAX(reader->largest_bytes, process->allocated_bytes);
}

static void map_pages(struct heap_reader *reader, struct heap_process *process,
                      struct record *sample, const struct sampler_heap_change *change)
{
    struct range range = pages_of(change->address, change->size, change->block);
    if (range.start >= range.end)
        return;
    unmap(reader, process, sample, range, 0);
    insert_range(process, vector_rank(&process->ranges, start, range.start), range);
    uint64_t size = range.end - range.start;
    push_block(reader, process, sample, change->block, size, size);
}

void heap_reader_deliver(struct heap_reader *reader, uint32_t kind,
                         const struct sampler_message *message, struct record *record)
{
    struct heap_process *process = process_of(reader, message, record);
    struct sampler_heap_change change = message->heap;
    if (process->has_exited || kind < SAMPLER_ALLOCATED ||
        (!change.block && kind != SAMPLER_EXITING))
        return;
    /* mremap() can also move a file's mapping, which is none of ours. */
    bool was_mapped = (kind == SAMPLER_UNMAPPED || kind == SAMPLER_REMAPPED) &&
                      unmap(reader, process, record,
                            pages_of(change.old_address, change.old_size, 0), change.horizon);
    if (kind == SAMPLER_ALLOCATED)
        push_block(reader, process, record, change.block, change.size,
                   heap_sample_period(change.size, reader->interval));
    else if (kind == SAMPLER_FREED)
        push(reader, record, HEAP_FREE, change.block, 0);
    else if (kind == SAMPLER_MAPPED || (kind == SAMPLER_REMAPPED && was_mapped))
        map_pages(reader, process, record, &change);
    else if (kind == SAMPLER_EXITING)
        push(reader, record, HEAP_EXIT, 0, 0);
    process->has_exited = kind == SAMPLER_EXITING;
}

static void measure_process(struct heap_reader *reader, struct heap_process *process,
                            const struct record *when)
{
    uint64_t anon, file;
    process->is_gone = !proc_read_rss(when->pid, &anon, &file);
    reader->largest_bytes = MAX(reader->largest_bytes, anon + file);
    if (!anon || process->has_exited)
        return;
    if (anon != process->anon_bytes)
        push(reader, when, HEAP_ANON_RSS, 0, process->anon_bytes = anon);
    if (file != process->file_bytes)
        push(reader, when, HEAP_FILE_RSS, 0, process->file_bytes = file);
}

void heap_reader_measure(struct heap_reader *reader, uint64_t time_ns, bool has_drained_all)
{
    uint64_t now = monotonic_ns(), least_ns = reader->processes_by_pid.count * RSS_PERIOD_EACH_NS;
    OWNED_VECTOR id_list gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&reader->processes_by_pid, &position));) {
        struct heap_process *process = map_entry_pointer(entry);
        struct record when = {.time_ns = time_ns, .pid = entry->key};
        if (process->is_gone && has_drained_all) {
            if (!process->has_exited)
                push(reader, &when, HEAP_EXIT, 0, 0);
            vector_push(&gone, entry->key);
        } else if (!process->is_gone && now >= process->due_ns) {
            measure_process(reader, process, &when);
            process->due_ns =
                now + MAX(least_ns, now - process->began_ns < YOUTH_NS ? 0 : RSS_PERIOD_NS);
        }
    }
    vector_each (pid, &gone) {
        process_destroy(map_get_pointer(&reader->processes_by_pid, *pid));
        map_set(&reader->processes_by_pid, *pid, 0);
    }
}

bool heap_reader_has_newcomer(const struct heap_reader *reader)
{
    return monotonic_ns() - reader->newest_ns < YOUTH_NS;
}

uint64_t heap_reader_largest_process(const struct heap_reader *reader)
{
    return reader->largest_bytes;
}
