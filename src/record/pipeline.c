#include "record/pipeline.h"

#include "base/clock.h"
#include "kernel/event.h"
#include "kernel/proc.h"
#include "record/stacker.h"

struct pipeline {
    struct pipeline_settings settings;
    struct processes processes;
    struct stacker stacker;
    uint64_t now_ns; /* the time of the last record */
};

struct pipeline *pipeline_create(const struct pipeline_settings *settings)
{
    struct pipeline *pipeline = NEW(struct pipeline);
    pipeline->settings = *settings;
    pipeline->stacker.framer.profile = settings->profile;
    pipeline->stacker.framer.knowledge = settings->knowledge;
    pipeline->stacker.kernel_machine = settings->kernel_machine;
    return pipeline;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    processes_deinit(&pipeline->processes);
    stacker_deinit(&pipeline->stacker);
    free(pipeline);
}

event_id pipeline_add_event(struct profile *profile, const char *name,
                            const struct perf_event_attr *attr, uint32_t position)
{
    struct event event = {
        .name = profile_intern(profile, name),
        .type = attr->type,
        .config = attr->config,
        .config1 = attr->config1,
        .config2 = attr->config2,
        .frequency = attr->freq ? attr->sample_freq : 0,
        .period = attr->freq ? 0 : attr->sample_period,
        .flags = (event_counts_time(attr) ? EVENT_COUNTS_TIME : 0) |
                 (attr->exclude_user ? EVENT_NO_USER : 0) |
                 (attr->exclude_kernel ? EVENT_NO_KERNEL : 0),
        .position = position,
    };
    return row_set_intern(&profile->events, event);
}

static void emit_change(struct pipeline *pipeline, struct change change)
{
    const struct sink *sink = &pipeline->settings.sink;
    change.time_ns = pipeline->now_ns;
    if (sink->change)
        sink->change(sink->context, &change);
}

static void emit_mapping(struct pipeline *pipeline, int32_t pid, const struct mapping *mapping)
{
    emit_change(pipeline,
                (struct change){.kind = CHANGE_MAP,
                                .pid = pid,
                                .module = framer_module(&pipeline->stacker.framer, mapping->binary),
                                .start = mapping->start,
                                .size = mapping->end - mapping->start,
                                .file_offset = mapping->start + mapping->file_bias,
                                .address = mapping->start + mapping->bias});
}

static void add_mapping(void *context, const struct record *record)
{
    struct pipeline *pipeline = context;
    const struct pipeline_settings *settings = &pipeline->settings;
    if (record->in_kernel) {
        kernel_symbols_add_map(&settings->knowledge->kernel, record);
        return;
    }
    struct binary_query query = {.path = record_text(record),
                                 .build_id = record->map.build_id,
                                 .inode = record->map.inode,
                                 .start = record->map.start,
                                 .size = record->map.size,
                                 .file_offset = record->map.file_offset,
                                 .live_pid = settings->is_live ? record->tid : 0};
    if (settings->is_live && record->time_ns && !query.build_id.size)
        query.mapped_wall_ns =
            record->time_ns - clock_ns(settings->clock) + clock_ns(CLOCK_REALTIME);
    struct mapping mapping =
        mapping_create(binary_store_find(settings->knowledge->binaries, &query), query.start,
                       query.size, query.file_offset);
    maps_insert(&processes_task(&pipeline->processes, record->pid, record->tid)->process->maps,
                mapping);
    emit_mapping(pipeline, record->pid, &mapping);
}

/* Mappings that cannot be read again are dropped: no name is better than a stale one. */
static void read_from_proc(struct pipeline *pipeline, struct task *task)
{
    struct process *process = task->process;
    if (process->is_stale) {
        process->is_stale = false;
        process->maps.sorted.count = 0;
        proc_read_maps(process->pid, task->tid, add_mapping, pipeline);
        OWNED_MEMORY char *name = proc_read_comm(process->pid, process->pid);
        if (name)
            task_rename(processes_task(&pipeline->processes, process->pid, process->pid), name);
    }
    OWNED_MEMORY char *comm = *task->comm ? NULL : proc_read_comm(process->pid, task->tid);
    if (comm)
        task_rename(task, comm);
}

static thread_id thread_of(struct pipeline *pipeline, struct task *task)
{
    if (task->profile_thread)
        return task->profile_thread;
    struct profile *profile = pipeline->settings.profile;
    struct thread thread = {task->process->pid, task->tid};
    thread.comm = profile_intern(profile, !*task->comm && !task->tid ? "swapper" : task->comm);
    thread.process_name =
        *task->process->name ? profile_intern(profile, task->process->name) : thread.comm;
    task->profile_thread = row_set_intern(&profile->threads, thread);
    return task->profile_thread;
}

static void add_sample(struct pipeline *pipeline, const struct record *record)
{
    struct task *task = processes_task(&pipeline->processes, record->pid, record->tid);
    if (pipeline->settings.is_live && (task->process->is_stale || !task->profile_thread))
        read_from_proc(pipeline, task);
    struct sample sample = {record->time_ns, record->sample.period, record->event,
                            thread_of(pipeline, task), .cpu = record->cpu};
    stacker_stack(&pipeline->stacker, task, record, &sample);
    const struct sink *sink = &pipeline->settings.sink;
    if (sink->sample)
        sink->sample(sink->context, &sample);
}

static void add_comm(struct pipeline *pipeline, const struct record *record)
{
    struct processes *processes = &pipeline->processes;
    task_rename(record->comm.is_exec ? processes_exec(processes, record->pid)
                                     : processes_task(processes, record->pid, record->tid),
                record_text(record));
    if (record->comm.is_exec)
        emit_change(pipeline, (struct change){.kind = CHANGE_EXEC, .pid = record->pid});
}

static void add_fork(struct pipeline *pipeline, const struct record *record)
{
    if (record->fork.is_existing)
        return;
    processes_fork(&pipeline->processes, record->pid, record->tid, record->fork.parent_pid,
                   record->fork.parent_tid);
    if (record->pid != record->fork.parent_pid)
        emit_change(pipeline, (struct change){.kind = CHANGE_FORK,
                                              .pid = record->pid,
                                              .parent_pid = record->fork.parent_pid});
}

static void add_exit(struct pipeline *pipeline, const struct record *record)
{
    processes_exit(&pipeline->processes, record->tid, record->time_ns);
    if (record->pid == record->tid)
        emit_change(pipeline, (struct change){.kind = CHANGE_EXIT, .pid = record->pid});
}

static void add_loss(struct pipeline *pipeline, const struct record *record, enum loss_cause cause,
                     uint64_t count)
{
    if (count)
        profile_add_loss(pipeline->settings.profile, &pipeline->settings.sink,
                         &(struct loss){record->time_ns, count, cause, record->cpu});
}

static void distrust_processes(struct pipeline *pipeline)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&pipeline->processes.by_pid, &position));)
        ((struct process *)map_entry_pointer(entry))->is_stale = true;
}

void pipeline_push(struct pipeline *pipeline, const struct record *record)
{
    pipeline->now_ns = record->time_ns ? record->time_ns : pipeline->now_ns;
    switch (record->kind) {
    case RECORD_SAMPLE:
        add_sample(pipeline, record);
        break;
    case RECORD_MAP:
        add_mapping(pipeline, record);
        break;
    case RECORD_COMM:
        add_comm(pipeline, record);
        break;
    case RECORD_FORK:
        add_fork(pipeline, record);
        break;
    case RECORD_EXIT:
        add_exit(pipeline, record);
        break;
    case RECORD_LOST:
        add_loss(pipeline, record, LOSS_RING, record->lost.count);
        break;
    case RECORD_LOST_IN_HARDWARE:
        add_loss(pipeline, record, LOSS_HARDWARE, record->lost.count);
        break;
    case RECORD_LOST_IN_QUEUE:
        add_loss(pipeline, record, LOSS_QUEUE, record->lost.count);
        break;
    case RECORD_LOST_TRACKING:
        add_loss(pipeline, record, LOSS_TRACKING, record->lost.count);
        distrust_processes(pipeline);
        break;
    case RECORD_THROTTLE:
        add_loss(pipeline, record, LOSS_THROTTLE, 1);
        break;
    case RECORD_UNKNOWN:
        add_loss(pipeline, record, LOSS_UNKNOWN_RECORD, 1);
        break;
    case RECORD_SWITCH:
    case RECORD_IGNORED:
        break;
    }
}

void pipeline_restart(struct pipeline *pipeline)
{
    profile_restart(pipeline->settings.profile);
    stacker_deinit(&pipeline->stacker);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&pipeline->processes.by_pid, &position));) {
        const struct process *process = map_entry_pointer(entry);
        for (struct task *task = process->tasks; task; task = task->next)
            task->profile_thread = 0;
        vector_each (mapping, &process->maps.sorted)
            emit_mapping(pipeline, process->pid, mapping);
    }
}
