#include "engine/signal_reader.h"

#include "base/clock.h"
#include "os/proc.h"

#include <errno.h>
#include <signal.h>
#include <xxhash.h>

struct sampled_process {
    uint64_t incarnation;
    size_t thread_count;
    struct map mappings, former_mappings; /* hashes, of the latest list and of the one before */
};

struct sampled_thread {
    int32_t pid;
    char comm[16];
    struct buffer stack; /* the outer parts that have come for its next sample */
};

/* One moment, by the recording's clock and by the real time. */
struct instant {
    uint64_t time_ns, realtime_ns;
};

/* One message on its way. */
struct delivery {
    struct signal_reader *reader;
    struct sampled_process *process;
    struct sampled_thread *thread;
    struct record common;
};

static void remove_thread(struct signal_reader *reader, int32_t tid)
{
    OWNED_MEMORY struct sampled_thread *thread = map_get_pointer(&reader->threads_by_tid, tid);
    if (!thread)
        return;
    map_set(&reader->threads_by_tid, tid, 0);
    buffer_deinit(&thread->stack);
    struct sampled_process *process = map_get_pointer(&reader->processes_by_pid, thread->pid);
    if (--process->thread_count)
        return;
    map_set(&reader->processes_by_pid, thread->pid, 0);
    map_deinit(&process->mappings);
    map_deinit(&process->former_mappings);
    free(process);
}

static struct sampled_thread *thread_of(struct signal_reader *reader, int32_t pid, int32_t tid)
{
    struct sampled_thread *thread = map_get_pointer(&reader->threads_by_tid, tid);
    if (thread && thread->pid == pid)
        return thread;
    remove_thread(reader, tid);
    if (!map_get(&reader->processes_by_pid, pid))
        map_set_pointer(&reader->processes_by_pid, pid, NEW(struct sampled_process));
    ((struct sampled_process *)map_get_pointer(&reader->processes_by_pid, pid))->thread_count++;
    thread = NEW(struct sampled_thread);
    thread->pid = pid;
    map_set_pointer(&reader->threads_by_tid, tid, thread);
    return thread;
}

static struct span text_span(const char *text)
{
    return (struct span){(const uint8_t *)text, strlen(text) + 1};
}

/* Every message says whose it is, so the loss of one never leaves the next ones without context. */
static void introduce(struct delivery *delivery, const struct sampler_message *message)
{
    struct signal_reader *reader = delivery->reader;
    struct record record = delivery->common;
    struct sampled_thread *thread = thread_of(reader, record.pid, record.tid);
    delivery->thread = thread;
    delivery->process = map_get_pointer(&reader->processes_by_pid, record.pid);
    bool is_new = delivery->process->incarnation != message->incarnation;
    if (is_new) {
        delivery->process->incarnation = message->incarnation;
        map_deinit(&delivery->process->mappings);
    }
    if (is_new && message->parent_pid > 0) {
        struct record fork = delivery->common;
        fork.kind = RECORD_FORK;
        fork.tid = fork.pid;
        fork.fork.parent_pid = message->parent_pid;
        fork.fork.parent_tid = message->parent_pid;
        queue_push(reader->queue, &fork);
    }
    char comm[sizeof thread->comm] = "";
    memcpy(comm, message->comm, sizeof comm - 1);
    if (!is_new && strcmp(comm, thread->comm) == 0)
        return;
    memcpy(thread->comm, comm, sizeof comm);
    record.kind = RECORD_COMM;
    record.comm.is_exec = is_new && !message->parent_pid;
    record.parts[PART_TEXT] = text_span(comm);
    queue_push(reader->queue, &record);
}

/* A process lists all its mappings each time, of which few are news. */
static void push_mapping(struct delivery *delivery, const struct record *mapping, uint64_t unloads)
{
    const struct build_id *id = &mapping->map.build_id;
    uint64_t numbers[] = {mapping->map.start, mapping->map.size, mapping->map.file_offset,
                          mapping->map.inode,
                          id->size ? XXH3_64bits(id->bytes, id->size) : unloads};
    struct span path = mapping->parts[PART_TEXT];
    uint64_t hash =
        XXH3_64bits_withSeed(path.bytes, path.size, XXH3_64bits(numbers, sizeof numbers));
    map_set(&delivery->process->mappings, hash, true);
    if (map_get(&delivery->process->former_mappings, hash))
        return;
    struct record record = delivery->common;
    record.kind = RECORD_MAP;
    record.map = mapping->map;
    record.parts[PART_TEXT] = path;
    queue_push(delivery->reader->queue, &record);
}

static void push_mappings(struct delivery *delivery, struct span payload)
{
    for (struct cursor cursor = cursor_over(payload); cursor.left;) {
        struct record record = {.map.start = cursor_u64(&cursor)};
        uint64_t end = cursor_u64(&cursor);
        record.map.size = end - record.map.start;
        record.map.file_offset = cursor_u64(&cursor);
        record.map.inode = cursor_u64(&cursor);
        uint64_t unloads = cursor_u64(&cursor);
        uint64_t id_size = cursor_u64(&cursor);
        record.map.build_id =
            build_id_from(span_slice(cursor_take(&cursor, SAMPLER_MAX_BUILD_ID), 0, id_size));
        const uint8_t *start = cursor.at;
        const char *path = cursor_string(&cursor);
        struct span shared_path = {start, cursor.at - start};
        cursor_take(&cursor, -shared_path.size % 8);
        record.parts[PART_TEXT] = *path ? shared_path : text_span("//anon");
        if (!cursor.failed && end > record.map.start)
            push_mapping(delivery, &record, unloads);
    }
}

/* The pipeline then reads them from /proc, which this thread must never wait for. */
static void push_gap(struct delivery *delivery)
{
    struct record record = delivery->common;
    record.kind = RECORD_GAP;
    queue_push(delivery->reader->queue, &record);
}

static void push_sample(struct delivery *delivery, const struct sampler_message *message)
{
    struct signal_reader *reader = delivery->reader;
    struct record record = delivery->common;
    record.event = reader->event;
    sampler_link_fill_sample(&reader->link, message, &delivery->thread->stack, &record);
    reader->sampled_ns += record.sample.period;
    queue_push(reader->queue, &record);
}

static void deliver_to_heap(struct delivery *delivery, uint32_t kind,
                            const struct sampler_message *message)
{
    struct record record = delivery->common;
    if (kind >= SAMPLER_ALLOCATED && kind <= SAMPLER_REMAPPED)
        sampler_link_fill_sample(&delivery->reader->link, message, &delivery->thread->stack,
                                 &record);
    heap_reader_deliver(delivery->reader->heap, kind, message, &record);
}

/* Of three tries the quickest, as the thread can be preempted between two clocks. */
static struct instant read_instant(clockid_t clock)
{
    struct instant best = {0};
    uint64_t least_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before_ns = clock_ns(clock);
        struct instant now = {.realtime_ns = clock_ns(CLOCK_REALTIME)};
        now.time_ns = clock_ns(clock);
        if (now.time_ns - before_ns < least_ns) {
            least_ns = now.time_ns - before_ns;
            best = now;
        }
    }
    return best;
}

/*
 * A writer in another time namespace is dated by the real time. That can be set or faked, so it
 * counts only if it puts the message after the start and before now.
 */
static uint64_t time_of(const struct signal_reader *reader, const struct sampler_message *message,
                        struct instant now)
{
    uint64_t stamped_ns = message->time_ns, age_ns = now.realtime_ns - message->realtime_ns;
    uint64_t dated_ns = now.time_ns - age_ns;
    bool disagree = MAX(dated_ns, stamped_ns) - MIN(dated_ns, stamped_ns) > NS_PER_MS;
    if (disagree && age_ns <= now.time_ns - reader->start_ns)
        return dated_ns;
    return MAX(MIN(stamped_ns, now.time_ns), reader->start_ns);
}

static void deliver(struct signal_reader *reader, const struct sampler_message *message,
                    struct instant now)
{
    /* A writer can be preempted between reading the clock and taking its number. */
    uint64_t time_ns = time_of(reader, message, now) + reader->clock_bias;
    reader->last_time_ns = MAX(reader->last_time_ns, time_ns);
    struct delivery delivery = {.reader = reader,
                                .common = {.time_ns = reader->last_time_ns,
                                           .pid = message->pid,
                                           .tid = message->tid,
                                           .cpu = message->cpu}};
    if (delivery.common.pid <= 0 || delivery.common.tid <= 0)
        return;
    reader->was_joined = true;
    introduce(&delivery, message);
    uint32_t kind = message->kind;
    if (reader->heap)
        deliver_to_heap(&delivery, kind, message);
    if (kind == SAMPLER_MAPPINGS || kind == SAMPLER_MAPPINGS_HIDDEN) {
        map_deinit(&delivery.process->former_mappings);
        delivery.process->former_mappings = delivery.process->mappings;
        delivery.process->mappings = (struct map){0};
    }
    if (kind == SAMPLER_SAMPLE)
        push_sample(&delivery, message);
    else if (kind == SAMPLER_OUTER_STACK)
        sampler_message_add_outer_stack(message, &delivery.thread->stack);
    else if (kind == SAMPLER_MAPPINGS_HIDDEN)
        push_gap(&delivery);
    else if (kind == SAMPLER_MAPPINGS || kind == SAMPLER_MORE_MAPPINGS)
        push_mappings(&delivery, sampler_message_payload(message));
}

static void push_loss(struct signal_reader *reader, uint64_t count)
{
    if (count)
        queue_push(reader->queue, &(struct record){.kind = RECORD_LOST,
                                                   .time_ns = reader->last_time_ns,
                                                   .cpu = -1,
                                                   .lost.count = count});
}

size_t signal_reader_drain(struct signal_reader *reader)
{
    OWNED_VECTOR ready_slots ready = {0};
    reader->drained_until_ns = clock_ns(reader->clock);
    sampler_link_list_ready(&reader->link, &ready);
    struct instant now = read_instant(reader->clock);
    reader->is_waiting = false;
    vector_each (item, &ready) {
        /* The heap's writers can wait, so nothing of theirs need be lost. */
        reader->is_waiting =
            reader->heap && !reader->link.channel->is_closed && queue_is_backed_up(reader->queue);
        if (reader->is_waiting)
            break;
        deliver(reader, &reader->link.channel->slots[item->slot], now);
        sampler_link_free_slot(&reader->link, item->slot);
    }
    push_loss(reader, sampler_link_take_losses(&reader->link));
    return ready.count;
}

void signal_reader_measure(struct signal_reader *reader)
{
    if (!reader->heap)
        return;
    if (!reader->is_waiting)
        reader->last_time_ns =
            MAX(reader->last_time_ns, reader->drained_until_ns + reader->clock_bias);
    heap_reader_measure(reader->heap, reader->last_time_ns, !reader->is_waiting);
}

static bool has_ended(int32_t tid)
{
    return kill(tid, 0) < 0 && errno == ESRCH;
}

static id_list list_threads(const struct signal_reader *reader, bool only_ended)
{
    id_list tids = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&reader->threads_by_tid, &position));)
        if (!only_ended || has_ended(entry->key))
            vector_push(&tids, entry->key);
    return tids;
}

void signal_reader_sweep(struct signal_reader *reader)
{
    OWNED_VECTOR id_list ended = list_threads(reader, true);
    signal_reader_drain(reader); /* Their last messages come before their exits. */
    if (reader->is_waiting)
        return;
    vector_each (tid, &ended) {
        const struct sampled_thread *thread = map_get_pointer(&reader->threads_by_tid, *tid);
        if (thread)
            queue_push(reader->queue, &(struct record){.kind = RECORD_EXIT,
                                                       .time_ns = reader->last_time_ns,
                                                       .pid = thread->pid,
                                                       .tid = *tid,
                                                       .cpu = -1});
        remove_thread(reader, *tid);
    }
    for (size_t i = 0; i < reader->link.slot_count; i++) {
        int writer = atomic_load(&reader->link.channel->states[i]);
        if (writer > 0 && has_ended(writer))
            push_loss(reader, atomic_compare_exchange_strong(&reader->link.channel->states[i],
                                                             &writer, SLOT_FREE));
    }
}

void signal_reader_deinit(struct signal_reader *reader)
{
    OWNED_VECTOR id_list tids = list_threads(reader, false);
    vector_each (tid, &tids)
        remove_thread(reader, *tid);
    map_deinit(&reader->threads_by_tid);
    map_deinit(&reader->processes_by_pid);
    heap_reader_destroy(reader->heap);
    sampler_link_deinit(&reader->link);
}
