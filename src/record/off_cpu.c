#include "record/off_cpu.h"

#include "base/clock.h"
#include "kernel/proc.h"
#include "unwind/arch.h"

/* A long wait is passed on in slices, so that a killed recorder loses little of it. */
#define SLICE_NS NS_PER_SECOND

/* Between two batches the rings are drained. */
enum { LOOKS_PER_BATCH = 16 };

enum sleep_state { AWAKE, BLOCKED, PRESUMED_BLOCKED, EXITING };

struct sleeper {
    int32_t pid, tid, cpu;
    enum sleep_state state;
    uint64_t since_ns; /* its time before this is passed on */
    bool has_stack, is_listed;
    uint64_t
        looked_ns; /* a stack that was read at this time belongs to no wait that ended before */
    struct record sample; /* its parts are in `bytes` */
    struct buffer bytes;
};

struct off_cpu {
    struct off_cpu_settings settings;
    struct map sleepers;
    id_list to_look_at;
    uint64_t next_slice_ns;
};

struct off_cpu *off_cpu_create(const struct off_cpu_settings *settings)
{
    struct off_cpu *off_cpu = NEW(struct off_cpu);
    off_cpu->settings = *settings;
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
    vector_free(&off_cpu->to_look_at);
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

static void keep_stack(struct sleeper *sleeper, const struct record *sample, uint64_t looked_ns)
{
    sleeper->sample = *sample;
    sleeper->has_stack = true;
    sleeper->looked_ns = looked_ns;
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
    struct record sample = {RECORD_SAMPLE, .pid = sleeper->pid, .tid = sleeper->tid,
                            .sample.was_not_caught = true};
    if (sleeper->has_stack && sleeper->looked_ns <= end_ns)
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

static void fall_asleep(struct off_cpu *off_cpu, struct sleeper *sleeper, enum sleep_state state,
                        uint64_t time_ns)
{
    sleeper->state = state;
    sleeper->since_ns = time_ns;
    /* What was read from it belongs to no wait that is only now reported. */
    sleeper->has_stack &= state == BLOCKED && !sleeper->looked_ns;
    if (!sleeper->has_stack && !sleeper->is_listed) {
        sleeper->is_listed = true;
        vector_push(&off_cpu->to_look_at, sleeper->tid);
    }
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
    uint64_t now = clock_ns(off_cpu->settings.clock);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        if (sleeper->state == BLOCKED)
            pass_on(off_cpu, sleeper, time_ns);
        if (sleeper->state != EXITING)
            fall_asleep(off_cpu, sleeper, PRESUMED_BLOCKED, now);
    }
}

/* The kernel shows only these two registers of a thread that is not stopped. */
static void read_stack(struct off_cpu *off_cpu, struct sleeper *sleeper)
{
    uint64_t sp, pc, values[2];
    if (!proc_read_blocked_place(sleeper->pid, sleeper->tid, &sp, &pc))
        return;
    struct record sample = {RECORD_SAMPLE, .pid = sleeper->pid, .tid = sleeper->tid,
                            .sample = {pc, .call_graph = CALL_GRAPH_COPY,
                                       .is_32_bit = sp <= UINT32_MAX, .was_not_caught = true}};
    const struct arch *arch = arch_of_process(arch_native_machine(), sample.sample.is_32_bit);
    SCOPED(buffer) struct buffer stack = {0};
    if (!arch ||
        !proc_read_memory(sleeper->pid, sleeper->tid, sp, off_cpu->settings.stack_bytes, &stack))
        return;
    size_t count = 0;
    for (unsigned bit = 0; bit < arch->perf_register_count && count < 2; bit++) {
        uint8_t number = (uint8_t)arch->perf_registers[bit];
        if (number == arch->sp || number == arch->pc) {
            values[count++] = number == arch->sp ? sp : pc;
            sample.sample.register_mask |= UINT64_C(1) << bit;
        }
    }
    sample.parts[PART_REGISTERS] = (struct span){(const uint8_t *)values, count * 8};
    sample.parts[PART_STACK] = buffer_span(&stack);
    keep_stack(sleeper, &sample, clock_ns(off_cpu->settings.clock));
}

/* As /proc spells it. */
static char state_of(const struct sleeper *sleeper)
{
    struct proc_stat stat;
    return proc_read_thread_stat(sleeper->pid, sleeper->tid, &stat) ? stat.state : (char)'X';
}

bool off_cpu_look(struct off_cpu *off_cpu)
{
    id_list *tids = &off_cpu->to_look_at;
    for (size_t looks = 0; tids->count && looks < LOOKS_PER_BATCH;) {
        struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, tids->items[--tids->count]);
        if (!sleeper)
            continue;
        sleeper->is_listed = false;
        if (sleeper->state == PRESUMED_BLOCKED)
            sleeper->state = strchr("RZX", state_of(sleeper)) ? AWAKE : BLOCKED;
        if (sleeper->state == BLOCKED && !sleeper->has_stack && off_cpu->settings.stack_bytes) {
            read_stack(off_cpu, sleeper);
            looks++;
        }
    }
    return tids->count;
}

void off_cpu_settle(struct off_cpu *off_cpu, uint64_t time_ns, bool is_last)
{
    if (!is_last && time_ns < off_cpu->next_slice_ns)
        return;
    off_cpu->next_slice_ns = time_ns + SLICE_NS / 2;
    OWNED_VECTOR id_list gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        bool is_long = sleeper->since_ns + SLICE_NS <= time_ns && sleeper->looked_ns <= time_ns;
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
