#include "pipeline/pipeline.h"

#include "base/clock.h"
#include "kernel/event.h"
#include "kernel/proc.h"
#include "pipeline/admission.h"
#include "pipeline/resolve.h"
#include "process/deferred_maps.h"

struct pipeline {
    struct pipeline_settings settings;
    struct processes processes;
    struct stacker stacker;
    struct admission admission;
    struct buffer chain;
    uint64_t now_ns; /* the time of the last record */
};

struct pipeline *pipeline_create(const struct pipeline_settings *settings)
{
    struct pipeline *pipeline = NEW(struct pipeline);
    pipeline->settings = *settings;
    pipeline->stacker.symbolizer.profile = settings->profile;
    pipeline->stacker.symbolizer.registry = settings->registry;
    pipeline->stacker.symbolizer.late_names = settings->late_names;
    pipeline->stacker.kernel_machine = settings->kernel_machine;
    /* Even an empty scope leaves out kernel threads that would have no frames. */
    if (settings->scope &&
        (scope_is_set(settings->scope) || settings->no_kernel_frames || settings->is_frugal))
        pipeline->admission = (struct admission){settings->scope, settings->has_kernel_frames};
    pipeline->admission.is_frugal = settings->is_frugal && !scope_needs_cmdlines(settings->scope);
    pipeline->admission.gate.timeout_ms = settings->proc_timeout_ms;
    return pipeline;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    processes_deinit(&pipeline->processes);
    stacker_deinit(&pipeline->stacker);
    admission_deinit(&pipeline->admission);
    buffer_deinit(&pipeline->chain);
    free(pipeline);
}

struct event pipeline_describe_event(struct profile *profile, const char *name,
                                     const struct perf_event_attr *attr, uint32_t position)
{
    return (struct event){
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
}

event_id pipeline_add_event(struct profile *profile, const char *name,
                            const struct perf_event_attr *attr, uint32_t position)
{
    return row_set_intern(&profile->events, pipeline_describe_event(profile, name, attr, position));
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
    emit_change(pipeline, (struct change){.kind = CHANGE_MAP,
                                          .pid = pid,
                                          .module = symbolizer_module(&pipeline->stacker.symbolizer,
                                                                      mapping->binary),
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
        kernel_symbols_add_map(&settings->registry->kernel, record);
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
    struct mapping mapping = mapping_create(binary_store_find(settings->registry->binaries, &query),
                                            query.start, query.size, query.file_offset);
    maps_insert(&processes_task(&pipeline->processes, record->pid, record->tid)->process->maps,
                mapping);
    emit_mapping(pipeline, record->pid, &mapping);
}

/* No binary is opened for a process that may never need a stack. */
static void take_mapping(void *context, const struct record *record)
{
    struct pipeline *pipeline = context;
    if (pipeline->settings.is_live && !record->in_kernel) {
        struct process *process =
            processes_task(&pipeline->processes, record->pid, record->tid)->process;
        if (!process->is_announced || process->deferred_maps.count ||
            (pipeline->admission.scope && process->verdict != SCOPE_IN)) {
            deferred_maps_add(process, record);
            return;
        }
    }
    add_mapping(pipeline, record);
}

/* Tell the sink of a new program, or of one that was running already. Its mappings follow. */
static void announce(struct pipeline *pipeline, struct process *process)
{
    OWNED_MEMORY char *cmdline = admission_cmdline_text(process);
    process->is_announced = true;
    emit_change(pipeline,
                (struct change){.kind = CHANGE_EXEC,
                                .pid = process->pid,
                                .cmdline = profile_intern(pipeline->settings.profile, cmdline)});
}

static void read_name(struct pipeline *pipeline, int32_t pid, int32_t tid)
{
    OWNED_MEMORY char *name = proc_read_comm(pid, tid);
    if (name)
        task_rename(processes_task(&pipeline->processes, pid, tid), name);
}

/* Mappings that cannot be read again are dropped: no name is better than a stale one. */
static void read_from_proc(struct pipeline *pipeline, struct task *task)
{
    struct process *process = task->process;
    process->is_stale = false;
    process->maps.sorted.count = process->deferred_maps.count = 0;
    read_name(pipeline, process->pid, process->pid);
    admission_read_cmdline(&pipeline->admission, process);
    proc_gate_maps(&pipeline->admission.gate, process->pid, task->tid, take_mapping, pipeline);
    /* The thread may have ended, and the process not. */
    if (!process->maps.sorted.count && !process->deferred_maps.count && task->tid != process->pid)
        proc_gate_maps(&pipeline->admission.gate, process->pid, process->pid, take_mapping,
                       pipeline);
    process->is_stale |= proc_gate_is_stuck(&pipeline->admission.gate, process->pid);
}

/* As read_from_proc(), ahead of need. What could not be read is tried again then. */
static void try_reading_from_proc(struct pipeline *pipeline, struct task *task)
{
    struct process *process = task->process;
    read_from_proc(pipeline, task);
    process->is_stale |= !process->maps.sorted.count && !process->deferred_maps.count;
}

static void defer_mapping(void *process, const struct record *map)
{
    deferred_maps_add(process, map);
}

/* A process that ends before it has answered keeps what was known. */
static void check_against_proc(struct pipeline *pipeline, struct process *process)
{
    process->is_suspect = false;
    struct process now = {0};
    proc_gate_maps(&pipeline->admission.gate, process->pid, process->pid, defer_mapping, &now);
    if (proc_gate_cmdline(&pipeline->admission.gate, process->pid, process->pid, &now.cmdline)) {
        process->is_stale = now.is_stale;
        process->maps.sorted.count = process->deferred_maps.count = 0;
        buffer_put(&process->deferred_maps, now.deferred_maps.items, now.deferred_maps.count);
        read_name(pipeline, process->pid, process->pid);
    }
    buffer_deinit(&now.cmdline);
    buffer_deinit(&now.deferred_maps);
}

static void open_binaries(struct pipeline *pipeline, struct task *task)
{
    struct process *process = task->process;
    if (!process->is_announced)
        announce(pipeline, process);
    if (process->deferred_maps.count)
        deferred_maps_take(process, task->tid, add_mapping, pipeline);
}

void pipeline_meet(struct pipeline *pipeline, int32_t pid, bool is_sure_to_be_sampled)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        struct task *task = processes_task(&pipeline->processes, pid, *tid);
        read_name(pipeline, pid, *tid);
        /* A first thread that has exited shows no mappings, but the second does. */
        if (!task->process->is_stale || tid > tids.items + 1)
            continue;
        try_reading_from_proc(pipeline, task);
        if (is_sure_to_be_sampled && !pipeline->admission.scope)
            open_binaries(pipeline, task);
    }
}

/* Bring a live thread up to date for a sample. False if it is to have no stack. */
static bool admit(struct pipeline *pipeline, struct task *task)
{
    struct process *process = task->process;
    proc_gate_collect(&pipeline->admission.gate);
    if (process->is_suspect)
        check_against_proc(pipeline, process);
    if (process->is_stale && process->verdict != SCOPE_OUT)
        read_from_proc(pipeline, task);
    if (!task->profile_thread && !*task->comm)
        read_name(pipeline, process->pid, task->tid);
    if (!admission_admits(&pipeline->admission, process) ||
        proc_gate_is_stuck(&pipeline->admission.gate, process->pid))
        return false;
    open_binaries(pipeline, task);
    if (process->is_stale) { /* It has more mappings than can be put by. */
        process->is_stale = false;
        process->maps.sorted.count = 0;
        proc_gate_maps(&pipeline->admission.gate, process->pid, task->tid, add_mapping, pipeline);
    }
    return true;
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

/* A chain whose kernel part is a single zero gives no kernel frame, not even the sampled one. */
static struct record leave_frames_out(struct pipeline *pipeline, struct record record)
{
    if (pipeline->settings.no_user_frames)
        record.sample.call_graph = CALL_GRAPH_NONE;
    if (pipeline->settings.no_kernel_frames && record.in_kernel) {
        struct span chain = record.parts[PART_CHAIN];
        pipeline->chain.count = 0;
        buffer_put_uint(&pipeline->chain, 0, 8);
        buffer_put(&pipeline->chain, chain.bytes, chain.size);
        record.parts[PART_CHAIN] = buffer_span(&pipeline->chain);
    }
    return record;
}

static void find_stack(struct pipeline *pipeline, struct task *task, const struct record *record,
                       struct sample *sample)
{
    if (record->sample.was_not_caught && !record->parts[PART_REGISTERS].size) {
        sample->stop =
            record->sample.call_graph == CALL_GRAPH_NONE ? STOP_NOT_REQUESTED : STOP_NOT_CAUGHT;
        return;
    }
    if (pipeline->settings.no_user_frames && !record->in_kernel) {
        sample->stop = STOP_NOT_REQUESTED;
        return;
    }
    struct record wanted = leave_frames_out(pipeline, *record);
    struct stacker *stacker = &pipeline->stacker;
    sample->stop = stacker_find_frames(stacker, task, &wanted);
    /* The tables are not to blame for a register that was not there. */
    if (record->sample.was_not_caught &&
        (sample->stop == STOP_BAD_UNWIND_INFO || sample->stop == STOP_NO_UNWIND_INFO))
        sample->stop = STOP_NOT_CAUGHT;
    sample->stack =
        stacker_intern(stacker, record->tid, stacker->frames.items, stacker->frames.count);
}

static void add_sample(struct pipeline *pipeline, const struct record *record)
{
    struct task *task = processes_task(&pipeline->processes, record->pid, record->tid);
    bool only_counts = pipeline->settings.only_counts;
    if (only_counts && !task->profile_thread && !*task->comm) {
        read_name(pipeline, record->pid, record->pid);
        read_name(pipeline, record->pid, record->tid);
    }
    bool is_in_scope = !only_counts && (!pipeline->settings.is_live || admit(pipeline, task));
    struct sample sample = {record->time_ns,    record->sample.period,
                            record->event,      thread_of(pipeline, task),
                            .cpu = record->cpu, .stop = STOP_OUT_OF_SCOPE};
    if (only_counts)
        sample.stop = STOP_NOT_REQUESTED;
    else if (task->process->verdict != SCOPE_OUT)
        sample.stop = STOP_PROC_TIMEOUT;
    struct span growth = record->parts[PART_COUNTERS];
    if (record->sample.counters_are_growth && growth.size)
        memcpy(sample.counters, growth.bytes, growth.size);
    const struct sink *sink = &pipeline->settings.sink;
    if (is_in_scope)
        find_stack(pipeline, task, record, &sample);
    if (sink->sample)
        sink->sample(sink->context, &sample);
}

static void add_comm(struct pipeline *pipeline, const struct record *record)
{
    struct processes *processes = &pipeline->processes;
    struct task *task = record->comm.is_exec ? processes_exec(processes, record->pid)
                                             : processes_task(processes, record->pid, record->tid);
    task_rename(task, record_text(record));
    if (!record->comm.is_exec)
        return;
    if (pipeline->settings.is_live && !pipeline->settings.only_counts &&
        !pipeline->admission.is_frugal)
        admission_read_cmdline(&pipeline->admission, task->process);
    if (!pipeline->admission.scope)
        announce(pipeline, task->process);
}

/* Code that is mapped after the vDSO is the new program's own doing, so its exec is over. */
static void follow_exec(struct pipeline *pipeline, const struct record *map)
{
    if (map->in_kernel)
        return;
    struct process *process = processes_task(&pipeline->processes, map->pid, map->tid)->process;
    process->is_in_exec &= !process->has_vdso;
    process->has_vdso |= strcmp(record_text(map), "[vdso]") == 0;
}

static void add_fork(struct pipeline *pipeline, const struct record *record)
{
    if (record->fork.is_existing)
        return;
    /* The child may be gone by its first sample, so it must have its parent's mappings. */
    if (pipeline->settings.is_live && record->pid != record->fork.parent_pid) {
        struct task *parent =
            processes_task(&pipeline->processes, record->fork.parent_pid, record->fork.parent_tid);
        if (parent->process->is_stale && !pipeline->settings.only_counts)
            try_reading_from_proc(pipeline, parent);
    }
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

static void distrust_processes(struct pipeline *pipeline, bool were_records_lost)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&pipeline->processes.by_pid, &position));) {
        struct process *process = map_entry_pointer(entry);
        process->is_stale |= were_records_lost;
        process->is_suspect = !were_records_lost;
        process->verdict = SCOPE_UNJUDGED;
    }
}

static void add_note(struct profile *profile, const struct record *record)
{
    row_set_intern(&profile->notes,
                   (struct note){record->time_ns, record->note.end_ns,
                                 profile_intern(profile, record->note.kind),
                                 profile_intern(profile, record_text(record)), record->cpu});
}

void pipeline_push(struct pipeline *pipeline, const struct record *record)
{
    if (record->time_ns && record->kind != RECORD_NOTE)
        pipeline->now_ns = record->time_ns;
    switch (record->kind) {
    case RECORD_SAMPLE:
        add_sample(pipeline, record);
        break;
    case RECORD_MAP:
        follow_exec(pipeline, record);
        take_mapping(pipeline, record);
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
        distrust_processes(pipeline, true);
        break;
    case RECORD_GAP:
        distrust_processes(pipeline, false);
        break;
    case RECORD_THROTTLE:
        add_loss(pipeline, record, LOSS_THROTTLE, 1);
        break;
    case RECORD_UNKNOWN:
        add_loss(pipeline, record, LOSS_UNKNOWN_RECORD, 1);
        break;
    case RECORD_NOTE:
        add_note(pipeline->settings.profile, record);
        break;
    case RECORD_SWITCH:
    case RECORD_IGNORED:
        break;
    }
}

void pipeline_describe_again(struct pipeline *pipeline, bool with_cmdlines)
{
    stacker_deinit(&pipeline->stacker);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&pipeline->processes.by_pid, &position));) {
        struct process *process = map_entry_pointer(entry);
        if (with_cmdlines && process->is_announced) {
            if (!process->cmdline.count && !process->tasks->exit_ns)
                admission_read_cmdline(&pipeline->admission, process);
            announce(pipeline, process);
        }
        for (struct task *task = process->tasks; task; task = task->next)
            task->profile_thread = 0;
        vector_each (mapping, &process->maps.sorted)
            emit_mapping(pipeline, process->pid, mapping);
    }
}

void pipeline_drop_binaries(struct pipeline *pipeline)
{
    stacker_deinit(&pipeline->stacker);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&pipeline->processes.by_pid, &position));)
        deferred_maps_put_back(map_entry_pointer(entry));
}
