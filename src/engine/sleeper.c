#include "engine/sleeper.h"

#include "os/proc.h"

void sleeper_destroy(struct sleeper *sleeper)
{
    vector_free(&sleeper->owed_blocked);
    vector_free(&sleeper->owed_preempted);
    buffer_deinit(&sleeper->bytes);
    free(sleeper);
}

void sleeper_keep_sample(struct sleeper *sleeper, const struct record *sample)
{
    sleeper->sample = *sample;
    sleeper->has_stack = true;
    sleeper->read_start_ns = sleeper->read_end_ns = 0;
    sleeper->bytes.count = 0;
    for (size_t part = 0; part < PART_COUNT; part++)
        buffer_put(&sleeper->bytes, sample->parts[part].bytes, sample->parts[part].size);
    for (size_t part = 0, at = 0; part < PART_COUNT; at += sample->parts[part++].size)
        sleeper->sample.parts[part] =
            span_slice(buffer_span(&sleeper->bytes), at, sample->parts[part].size);
}

void sleeper_keep_read(struct sleeper *sleeper, const struct stack_read *read)
{
    struct record sample = {
        .kind = RECORD_SAMPLE,
        .pid = read->pid,
        .tid = read->tid,
        .sample = {.ip = read->pc, .call_graph = CALL_GRAPH_COPY, .was_not_caught = true}};
    uint64_t pc_and_sp[] = {read->pc, read->sp};
    sample.parts[PART_REGISTERS] = (struct span){(const uint8_t *)pc_and_sp, sizeof pc_and_sp};
    sample.parts[PART_STACK] = buffer_span(&read->stack);
    sleeper_keep_sample(sleeper, &sample);
    sleeper->read_start_ns = read->start_ns;
    sleeper->read_end_ns = read->end_ns;
}

bool sleeper_has_stack(const struct sleeper *sleeper, uint64_t end_ns)
{
    if (!sleeper->has_stack || !sleeper->read_end_ns)
        return sleeper->has_stack;
    return (sleeper->state == BLOCKED || sleeper->state == PRESUMED_BLOCKED) &&
           sleeper->start_ns <= sleeper->read_start_ns && sleeper->read_end_ns <= end_ns;
}

void sleeper_wake(struct sleeper *sleeper, uint64_t time_ns)
{
    sleeper->state = AWAKE;
    sleeper->arrived_ns = 0;
    sleeper->ending = (struct wait_ending){0};
    sleeper->has_stack &= sleeper->read_start_ns > time_ns;
}

char sleeper_read_state(const struct sleeper *sleeper)
{
    struct proc_status status;
    return proc_read_status(sleeper->pid, sleeper->tid, &status) ? status.state : (char)'X';
}
