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
    struct buffer text;
    sem_t is_done;
    atomic_int owners;
};

static void reading_release(struct proc_read *reading)
{
    if (atomic_fetch_sub(&reading->owners, 1) > 1)
        return;
    buffer_deinit(&reading->text);
    sem_destroy(&reading->is_done);
    free(reading);
}

static bool read_now(const struct proc_read *reading, struct buffer *out)
{
    return reading->read ? reading->read(reading->pid, reading->tid, out)
                         : proc_read_memory(reading->tid, reading->address, reading->size, out);
}

static void *read_and_tell(void *context)
{
    struct proc_read *reading = context;
    read_now(reading, &reading->text);
    sem_post(&reading->is_done);
    reading_release(reading);
    return NULL;
}

void proc_gate_deinit(struct proc_gate *gate)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&gate->late_by_pid, &position));)
        reading_release(map_entry_pointer(entry));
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
        struct proc_read *reading = map_entry_pointer(entry);
        if (sem_trywait(&reading->is_done) == 0) {
            vector_push(&back, reading->pid);
            reading_release(reading);
        }
    }
    vector_each (pid, &back)
        map_set(&gate->late_by_pid, (uint32_t)*pid, 0);
}

static bool is_done_in_time(struct proc_read *reading, uint64_t timeout_ms)
{
    uint64_t end_ns = monotonic_ns() + timeout_ms * NS_PER_MS;
    struct timespec end = {.tv_sec = end_ns / NS_PER_SECOND, .tv_nsec = end_ns % NS_PER_SECOND};
    return TEMP_FAILURE_RETRY(sem_clockwait(&reading->is_done, CLOCK_MONOTONIC, &end)) == 0;
}

static bool read_within_limit(struct proc_gate *gate, struct proc_read wanted, struct buffer *out)
{
    if (!gate->timeout_ms)
        return read_now(&wanted, out);
    out->count = 0;
    /* Short-lived processes are mostly gone by now, and are not worth a thread. */
    if (wanted.pid <= 0 || (kill(wanted.pid, 0) < 0 && errno == ESRCH) ||
        proc_gate_is_stuck(gate, wanted.pid) || gate->late_by_pid.count == MAX_LATE_READS)
        return false;
    struct proc_read *reading = memory_copy(&wanted, sizeof wanted);
    sem_init(&reading->is_done, false, 0);
    reading->owners = 2;
    if (!thread_start_detached(read_and_tell, reading)) {
        reading->owners = 1;
    } else if (!is_done_in_time(reading, gate->timeout_ms)) {
        map_set_pointer(&gate->late_by_pid, (uint32_t)wanted.pid, reading);
        return false;
    }
    buffer_put(out, reading->text.items, reading->text.count);
    reading_release(reading);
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
