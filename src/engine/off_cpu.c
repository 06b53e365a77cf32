#include "engine/off_cpu.h"

#include "base/clock.h"
#include "engine/stack_reader.h"
#include "os/proc.h"
#include "os/time_namespace.h"

/* A long wait is passed on in slices, so that a killed recorder loses little of it. */
#define SLICE_NS NS_PER_SECOND

/* Between two batches the rings are drained. */
enum { THREADS_PER_BATCH = 64 };

enum sleep_state { AWAKE, BLOCKED, PRESUMED_BLOCKED, EXITING };

struct sleeper {
    int32_t pid, tid, cpu;
    enum sleep_state state;
    uint64_t blocked_ns; /* the start of its wait */
    uint64_t since_ns;   /* its time before this is passed on */
    bool has_stack, is_listed, is_being_read;
    uint64_t read_ns; /* a stack that was read by this time belongs to no wait that ended before */
    struct record sample; /* its parts are in `bytes` */
    struct buffer bytes;
};

struct off_cpu {
    struct off_cpu_settings settings;
    struct map sleepers;
    id_list without_stack;
    struct stack_reader *reader;
    uint64_t next_slice_ns;
};

struct off_cpu *off_cpu_create(const struct off_cpu_settings *settings)
{
    struct off_cpu *off_cpu = NEW(struct off_cpu);
    off_cpu->settings = *settings;
    off_cpu->reader = stack_reader_create(settings->clock, settings->stack_bytes);
    return off_cpu;
}

static void sleeper_destroy(struct sleeper *sleeper)
{
    buffer_deinit(&sleeper->bytes);
    free(sleeper);
}

void off_cpu_destroy(struct off_cpu *off_cpu)
{
    if (!off_cpu)
        return;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));)
        sleeper_destroy(map_entry_pointer(entry));
    map_deinit(&off_cpu->sleepers);
    vector_free(&off_cpu->without_stack);
    stack_reader_destroy(off_cpu->reader);
    free(off_cpu);
}

static struct sleeper *sleeper_of(struct off_cpu *off_cpu, int32_t pid, int32_t tid)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, tid);
    if (!sleeper) {
        sleeper = NEW(struct sleeper);
        *sleeper = (struct sleeper){.tid = tid, .cpu = -1};
        map_set_pointer(&off_cpu->sleepers, tid, sleeper);
    }
    sleeper->pid = pid;
    return sleeper;
}

static void keep_stack(struct sleeper *sleeper, const struct record *sample, uint64_t read_ns)
{
    sleeper->sample = *sample;
    sleeper->has_stack = true;
    sleeper->read_ns = read_ns;
    sleeper->bytes.count = 0;
    for (size_t part = 0; part < PART_COUNT; part++)
        buffer_put(&sleeper->bytes, sample->parts[part].bytes, sample->parts[part].size);
    for (size_t part = 0, at = 0; part < PART_COUNT; at += sample->parts[part++].size)
        sleeper->sample.parts[part] =
            span_slice(buffer_span(&sleeper->bytes), at, sample->parts[part].size);
}

static void pass_on(struct off_cpu *off_cpu, struct sleeper *sleeper, uint64_t end_ns)
{
    if (end_ns <= sleeper->since_ns)
        return;
    struct record sample = {.kind = RECORD_SAMPLE,
                            .pid = sleeper->pid,
                            .tid = sleeper->tid,
                            .sample.was_not_caught = true};
    if (sleeper->has_stack && sleeper->read_ns <= end_ns)
        sample = sleeper->sample;
    else if (off_cpu->settings.stack_bytes)
        sample.sample.call_graph = CALL_GRAPH_COPY;
    sample.event = off_cpu->settings.event;
    sample.cpu = sleeper->cpu;
    sample.time_ns = end_ns;
    sample.sample.period = end_ns - sleeper->since_ns;
    sleeper->since_ns = end_ns;
    queue_push(off_cpu->settings.queue, &sample);
}

static void list_if_without_stack(struct off_cpu *off_cpu, struct sleeper *sleeper)
{
    if (sleeper->has_stack || sleeper->is_listed)
        return;
    sleeper->is_listed = true;
    vector_push(&off_cpu->without_stack, sleeper->tid);
}

static void fall_asleep(struct off_cpu *off_cpu, struct sleeper *sleeper, enum sleep_state state,
                        uint64_t time_ns)
{
    sleeper->state = state;
    sleeper->blocked_ns = sleeper->since_ns = time_ns;
    /* What was read from it belongs to no wait that is only now reported. */
    sleeper->has_stack &= state == BLOCKED && !sleeper->read_ns;
    list_if_without_stack(off_cpu, sleeper);
}

void off_cpu_presume(struct off_cpu *off_cpu, int32_t pid, int32_t tid, uint64_t time_ns)
{
    fall_asleep(off_cpu, sleeper_of(off_cpu, pid, tid), PRESUMED_BLOCKED, time_ns);
}

static void take_switch(struct off_cpu *off_cpu, struct sleeper *sleeper,
                        const struct record *record)
{
    bool is_out = record->context_switch.is_out;
    if (sleeper->state == EXITING)
        return;
    if (is_out && !record->context_switch.is_preempted) {
        sleeper->cpu = record->cpu;
        fall_asleep(off_cpu, sleeper, BLOCKED, record->time_ns);
        return;
    }
    if (!is_out && sleeper->state != AWAKE)
        pass_on(off_cpu, sleeper, record->time_ns);
    sleeper->state = AWAKE;
    sleeper->has_stack = false;
}

void off_cpu_take(struct off_cpu *off_cpu, const struct record *record)
{
    /* The idle task is not blocked, and a task that is all but gone has no id. */
    if (record->tid <= 0)
        return;
    struct sleeper *sleeper = sleeper_of(off_cpu, record->pid, record->tid);
    if (record->kind == RECORD_SAMPLE) {
        keep_stack(sleeper, record, 0);
    } else if (record->kind == RECORD_SWITCH) {
        take_switch(off_cpu, sleeper, record);
    } else {
        sleeper->state = record->kind == RECORD_EXIT ? EXITING : AWAKE;
        sleeper->since_ns = record->time_ns;
        sleeper->has_stack = false;
        buffer_deinit(&sleeper->bytes);
    }
}

void off_cpu_distrust(struct off_cpu *off_cpu, uint64_t time_ns)
{
    uint64_t now = perf_clock_ns(off_cpu->settings.clock);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        if (sleeper->state == BLOCKED)
            pass_on(off_cpu, sleeper, time_ns);
        if (sleeper->state != EXITING)
            fall_asleep(off_cpu, sleeper, PRESUMED_BLOCKED, now);
    }
}

/* As /proc spells it. */
static char state_of(const struct sleeper *sleeper)
{
    struct proc_status status;
    return proc_read_status(sleeper->pid, sleeper->tid, &status) ? status.state : (char)'X';
}

bool off_cpu_request_stacks(struct off_cpu *off_cpu)
{
    id_list *tids = &off_cpu->without_stack;
    for (size_t checked = 0; tids->count && checked < THREADS_PER_BATCH;) {
        struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, tids->items[--tids->count]);
        if (!sleeper)
            continue;
        sleeper->is_listed = false;
        if (sleeper->state == PRESUMED_BLOCKED) {
            sleeper->state = strchr("RZX", state_of(sleeper)) ? AWAKE : BLOCKED;
            checked++;
        }
        if (sleeper->state == BLOCKED && !sleeper->has_stack && !sleeper->is_being_read &&
            off_cpu->settings.stack_bytes) {
            sleeper->is_being_read = true;
            stack_reader_request(off_cpu->reader, sleeper->pid, sleeper->tid);
        }
    }
    stack_reader_dispatch(off_cpu->reader);
    return tids->count;
}

/* Whether the wait outlasted the read shows only when it ends, in pass_on(). */
static void take_read(void *context, const struct stack_read *read)
{
    struct off_cpu *off_cpu = context;
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, read->tid);
    if (!sleeper)
        return;
    sleeper->is_being_read = false;
    if (sleeper->state != BLOCKED || sleeper->has_stack)
        return;
    if (read->pid != sleeper->pid || read->start_ns < sleeper->blocked_ns) {
        list_if_without_stack(off_cpu, sleeper);
        return;
    }
    if (!read->stack.count)
        return;
    struct record sample = {
        .kind = RECORD_SAMPLE,
        .pid = read->pid,
        .tid = read->tid,
        .sample = {.ip = read->pc, .call_graph = CALL_GRAPH_COPY, .was_not_caught = true}};
    uint64_t pc_and_sp[] = {read->pc, read->sp};
    sample.parts[PART_REGISTERS] = (struct span){(const uint8_t *)pc_and_sp, sizeof pc_and_sp};
    sample.parts[PART_STACK] = buffer_span(&read->stack);
    keep_stack(sleeper, &sample, read->end_ns);
}

bool off_cpu_collect_stacks(struct off_cpu *off_cpu)
{
    stack_reader_dispatch(off_cpu->reader);
    return stack_reader_collect(off_cpu->reader, take_read, off_cpu);
}

void off_cpu_flush(struct off_cpu *off_cpu, uint64_t time_ns, bool is_last)
{
    if (!is_last && time_ns < off_cpu->next_slice_ns)
        return;
    off_cpu->next_slice_ns = time_ns + SLICE_NS / 2;
    OWNED_VECTOR id_list gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        bool is_long = sleeper->since_ns + SLICE_NS <= time_ns && sleeper->read_ns <= time_ns;
        if (sleeper->state == BLOCKED && (is_last || is_long))
            pass_on(off_cpu, sleeper, time_ns);
        /* Its last switch, which is no wait, can come long after its exit record. */
        if (sleeper->state == EXITING && is_long && strchr("ZX", state_of(sleeper)))
            vector_push(&gone, sleeper->tid);
    }
    vector_each (tid, &gone) {
        sleeper_destroy(map_get_pointer(&off_cpu->sleepers, *tid));
        map_set(&off_cpu->sleepers, *tid, 0);
    }
}
