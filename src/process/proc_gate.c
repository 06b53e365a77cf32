#include "process/proc_gate.h"

#include "base/clock.h"
#include "os/thread.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_LATE_READS = 64 };

struct proc_read {
    int32_t pid, tid;
    bool (*read)(int32_t pid, int32_t tid, struct buffer *out); /* NULL for memory */
    uint64_t address;
    size_t size;
};

/* A thread that serves one read after another, until it is dismissed. */
struct proc_reader {
    struct proc_read wanted;
    struct buffer text;
    sem_t is_asked, is_done;
    atomic_bool is_dismissed;
    atomic_int owners;
};

static void reader_release(struct proc_reader *reader)
{
    if (atomic_fetch_sub(&reader->owners, 1) > 1)
        return;
    buffer_deinit(&reader->text);
    sem_destroy(&reader->is_asked);
    sem_destroy(&reader->is_done);
    free(reader);
}

static bool read_now(const struct proc_read *wanted, struct buffer *out)
{
    return wanted->read ? wanted->read(wanted->pid, wanted->tid, out)
                        : proc_read_memory(wanted->tid, wanted->address, wanted->size, out);
}

static void *keep_reading(void *context)
{
    struct proc_reader *reader = context;
    while (TEMP_FAILURE_RETRY(sem_wait(&reader->is_asked)) == 0 && !reader->is_dismissed) {
        read_now(&reader->wanted, &reader->text);
        sem_post(&reader->is_done);
    }
    reader_release(reader);
    return NULL;
}

/* NULL if there is no thread to be had. */
static struct proc_reader *reader_create(void)
{
    struct proc_reader *reader = NEW(struct proc_reader);
    sem_init(&reader->is_asked, false, 0);
    sem_init(&reader->is_done, false, 0);
    reader->owners = 2;
    if (thread_start_detached(keep_reading, reader))
        return reader;
    reader->owners = 1;
    reader_release(reader);
    return NULL;
}

static void reader_dismiss(struct proc_reader *reader)
{
    reader->is_dismissed = true;
    sem_post(&reader->is_asked);
    reader_release(reader);
}

void proc_gate_deinit(struct proc_gate *gate)
{
    if (gate->idle)
        reader_dismiss(MOVE(gate->idle));
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&gate->late_by_pid, &position));)
        reader_dismiss(map_entry_pointer(entry));
    map_deinit(&gate->late_by_pid);
}

bool proc_gate_is_stuck(struct proc_gate *gate, int32_t pid)
{
    return gate->late_by_pid.count && map_get(&gate->late_by_pid, (uint32_t)pid);
}

void proc_gate_collect(struct proc_gate *gate)
{
    OWNED_VECTOR id_list back = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&gate->late_by_pid, &position));) {
        struct proc_reader *reader = map_entry_pointer(entry);
        if (sem_trywait(&reader->is_done) == 0) {
            vector_push(&back, reader->wanted.pid);
            reader_dismiss(reader);
        }
    }
    vector_each (pid, &back)
        map_set(&gate->late_by_pid, (uint32_t)*pid, 0);
}

static bool is_done_in_time(struct proc_reader *reader, uint64_t timeout_ms)
{
    uint64_t end_ns = monotonic_ns() + timeout_ms * NS_PER_MS;
    struct timespec end = {.tv_sec = end_ns / NS_PER_SECOND, .tv_nsec = end_ns % NS_PER_SECOND};
    return TEMP_FAILURE_RETRY(sem_clockwait(&reader->is_done, CLOCK_MONOTONIC, &end)) == 0;
}

static bool read_within_limit(struct proc_gate *gate, struct proc_read wanted, struct buffer *out)
{
    if (!gate->timeout_ms)
        return read_now(&wanted, out);
    out->count = 0;
    /* Short-lived processes are mostly gone by now, and are not worth the trip. */
    if (wanted.pid <= 0 || (kill(wanted.pid, 0) < 0 && errno == ESRCH) ||
        proc_gate_is_stuck(gate, wanted.pid) || gate->late_by_pid.count == MAX_LATE_READS)
        return false;
    struct proc_reader *reader = gate->idle ? MOVE(gate->idle) : reader_create();
    if (!reader)
        return false;
    reader->wanted = wanted;
    sem_post(&reader->is_asked);
    if (!is_done_in_time(reader, gate->timeout_ms)) {
        map_set_pointer(&gate->late_by_pid, (uint32_t)wanted.pid, reader);
        return false;
    }
    buffer_put(out, reader->text.items, reader->text.count);
    buffer_deinit(&reader->text);
    gate->idle = reader;
    return out->count;
}

bool proc_gate_cmdline(struct proc_gate *gate, int32_t pid, int32_t tid, struct buffer *out)
{
    return read_within_limit(
        gate, (struct proc_read){.pid = pid, .tid = tid, .read = proc_read_cmdline}, out);
}

bool proc_gate_environment(struct proc_gate *gate, int32_t pid, int32_t tid, struct buffer *out)
{
    return read_within_limit(
        gate, (struct proc_read){.pid = pid, .tid = tid, .read = proc_read_environment}, out);
}

void proc_gate_maps(struct proc_gate *gate, int32_t pid, int32_t tid,
                    void (*each)(void *context, const struct record *map), void *context)
{
    SCOPED(buffer) struct buffer text = {0};
    if (read_within_limit(
            gate, (struct proc_read){.pid = pid, .tid = tid, .read = proc_read_maps_text}, &text))
        proc_parse_maps(buffer_text(&text), pid, tid, each, context);
}

void proc_gate_all_maps(struct proc_gate *gate, int32_t pid, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context)
{
    SCOPED(buffer) struct buffer text = {0};
    if (read_within_limit(
            gate, (struct proc_read){.pid = pid, .tid = tid, .read = proc_read_maps_text}, &text))
        proc_parse_all_maps(buffer_text(&text), pid, tid, each, context);
}

bool proc_gate_memory(struct proc_gate *gate, int32_t pid, int32_t tid, uint64_t address,
                      size_t size, struct buffer *out)
{
    return read_within_limit(
        gate, (struct proc_read){.pid = pid, .tid = tid, .address = address, .size = size}, out);
}
