#include "pipeline/order.h"

#include "base/clock.h"
#include "os/time_namespace.h"
#include "perf/lease.h"
#include "pipeline/heap_samples.h"
#include "pipeline/moved_text.h"
#include "pipeline/titles.h"
#include "pipeline/trace_fields.h"
#include "pipeline/word_size.h"
#include "profile/branches.h"
#include "profile/parallel.h"

/* With more deferred mappings than this, a parent's are opened once for all of its children. */
enum { MAX_INHERITED_DEFERRED_MAPS = 256 };

void order_init(struct order *order, struct profile *profile, struct code_registry *registry,
                const struct live_settings *live, uint16_t kernel_machine)
{
    *order = (struct order){.profile = profile, .registry = registry};
    order->live = live ? live_processes_create(live, &order->processes) : NULL;
    order->generated_code = (struct generated_code){
        .profile = profile, .registry = registry, .kernel_machine = kernel_machine};
    order->managed_stacks = (struct managed_stacks){
        .profile = profile, .registry = registry, .kernel_machine = kernel_machine};
}

void order_deinit(struct order *order)
{
    ticks_deinit(&order->ticks);
    live_processes_destroy(order->live);
    managed_stacks_deinit(&order->managed_stacks);
    processes_deinit(&order->processes);
    missing_vdsos_deinit(&order->missing_vdsos);
}

static bool has_scope(const struct order *order)
{
    return order->live && order->live->settings.admission.scope;
}

static void emit_change(struct order *order, struct change change, const struct binary *binary)
{
    change.time_ns = order->now_ns;
    raw_batch_add_change(order->batch, (struct raw_change){.binary = binary, .change = change});
}

static void emit_mapping(struct order *order, int32_t pid, const struct mapping *mapping)
{
    emit_change(order,
                (struct change){.kind = CHANGE_MAP,
                                .pid = pid,
                                .start = mapping->start,
                                .size = mapping->end - mapping->start,
                                .file_offset = mapping->start + mapping->file_bias,
                                .address = mapping->start + mapping->bias},
                mapping->binary);
}

/* Tell of a new program, or of one that was running already. Its mappings follow. */
static void announce(struct order *order, struct process *process)
{
    OWNED_MEMORY char *cmdline = admission_cmdline_text(process);
    struct proc_status status = {.parent_pid = process->parent_pid};
    if (order->live && !process->is_in_exec && !process->parent_pid)
        proc_read_status(process->pid, process->pid, &status);
    process->is_announced = true;
    emit_change(order,
                (struct change){.kind = CHANGE_EXEC,
                                .pid = process->pid,
                                .parent_pid = status.parent_pid,
                                .cmdline = profile_intern(order->profile, cmdline)},
                NULL);
}

static void follow_title(struct order *order, struct process *process)
{
    if (!title_refresh(&order->live->admission, process, order->now_ns))
        return;
    OWNED_MEMORY char *title = admission_cmdline_text(process);
    emit_change(order,
                (struct change){.kind = CHANGE_TITLE,
                                .pid = process->pid,
                                .cmdline = profile_intern(order->profile, title)},
                NULL);
}

/* The time of a live record by Sonde's own @p clock. */
static uint64_t own_time(struct order *order, uint64_t time_ns, clockid_t clock)
{
    clockid_t stamped_by = order->live->settings.clock;
    if (!order->has_clock_bias)
        order->clock_bias = time_namespace_record_bias(stamped_by, order->now_ns);
    order->has_clock_bias = true;
    time_ns += order->clock_bias;
    return clock == stamped_by ? time_ns : time_ns - clock_ns(stamped_by) + clock_ns(clock);
}

static void open_mapping(void *context, const struct record *record)
{
    struct order *order = context;
    struct process *process = processes_task(&order->processes, record->pid, record->tid)->process;
    struct binary_query query = {.path = record_text(record),
                                 .word_size = maps_count(&process->maps) ? process->word_size : 0,
                                 .is_of_this_boot = record->map.is_of_this_boot,
                                 .build_id = record->map.build_id,
                                 .inode = record->map.inode,
                                 .start = record->map.start,
                                 .size = record->map.size,
                                 .file_offset = record->map.file_offset,
                                 .live_pid = order->live ? record->tid : 0};
    if (order->live && record->time_ns && !query.build_id.size)
        query.mapped_wall_ns = own_time(order, record->time_ns, CLOCK_REALTIME);
    struct binary *binary = binary_store_find(order->registry->binaries, &query);
    struct mapping mapping =
        mapping_create_among(&process->maps, binary, query.start, query.size, query.file_offset);
    word_size_note_binary(process, binary);
    generated_code_note_binary(process, binary);
    if (order->live && order->live->settings.reads_runtimes)
        managed_stacks_note_binary(&order->managed_stacks, process, binary);
    if (order->live)
        moved_text_note_mapping(process, &mapping, !record->time_ns);
    if (order->live)
        title_note_mapping(&order->live->admission, process, query.path);
    maps_insert(&process->maps, mapping);
    process->lacks_vdso |= binary->kind == BINARY_VDSO && (!binary->image || !query.word_size);
    emit_mapping(order, record->pid, &mapping);
}

static void open_binaries(struct order *order, struct task *task)
{
    struct process *process = task->process;
    if (!process->is_announced)
        announce(order, process);
    if (process->deferred_maps.count)
        deferred_maps_take(&process->deferred_maps, process->pid, task->tid, open_mapping, order);
}

/* No binary is opened for a live process that may never need a stack. */
static bool wants_binaries(const struct order *order, const struct process *process)
{
    return process->is_announced && (!has_scope(order) || process->verdict == SCOPE_IN);
}

static void add_mapping(struct order *order, const struct record *record)
{
    if (record->in_kernel) {
        kernel_symbols_add_map(&order->registry->kernel, record);
        return;
    }
    struct process *process = processes_task(&order->processes, record->pid, record->tid)->process;
    /* Code that is mapped after the vDSO is the new program's own doing, so its exec is over. */
    process->is_in_exec &= !process->has_vdso;
    process->has_vdso |= strcmp(record_text(record), "[vdso]") == 0;
    if (order->live && (process->deferred_maps.count || !wants_binaries(order, process)))
        live_processes_defer(process, record);
    else
        open_mapping(order, record);
}

static thread_id thread_of(struct order *order, struct task *task)
{
    if (task->profile_thread)
        return task->profile_thread;
    struct profile *profile = order->profile;
    struct thread thread = {.pid = task->process->pid, .tid = task->tid};
    thread.comm = profile_intern(profile, !*task->comm && !task->tid ? "swapper" : task->comm);
    thread.process_name =
        *task->process->name ? profile_intern(profile, task->process->name) : thread.comm;
    if (task->process->rank) {
        OWNED_MEMORY char *name =
            parallel_name_rank(profile_text(profile, thread.process_name), task->process->rank - 1);
        thread.process_name = profile_intern(profile, name);
    }
    task->profile_thread = row_set_intern(&profile->threads, thread);
    return task->profile_thread;
}

static void restore_moved_text(struct order *order, struct task *task)
{
    SCOPED(maps) struct maps restored = {0};
    moved_text_check(task, order->now_ns, &order->live->admission.gate, order->registry->binaries,
                     &restored);
    maps_each (mapping, &restored)
        emit_mapping(order, task->process->pid, mapping);
}

/* False, with the reason, if it is to have none. */
static bool wants_stack(struct order *order, struct task *task, const struct record *record,
                        enum stop *refusal)
{
    if (order->live) {
        if (!live_processes_admit(order->live, task, refusal))
            return false;
        open_binaries(order, task);
        if (UNLIKELY(title_is_due(task->process, order->now_ns)))
            follow_title(order, task->process);
        if (UNLIKELY(moved_text_is_due(task->process, order->now_ns)))
            restore_moved_text(order, task);
    }
    bool is_requested = record->sample.call_graph != CALL_GRAPH_NONE;
    if (record->sample.was_not_caught && !record->parts[PART_REGISTERS].size) {
        *refusal = is_requested ? STOP_NOT_CAUGHT : STOP_NOT_REQUESTED;
        return false;
    }
    *refusal = STOP_NOT_REQUESTED;
    return record->in_kernel || !record->sample.omits_user_frames;
}

static void prepare_memory(struct order *order, const struct task *task, uint64_t monotonic_time_ns)
{
    struct process *process = task->process;
    if (!process->memory)
        process->memory = live_memory_create(&order->live->admission.gate, process->pid);
    process->memory->tid = task->tid;
    process->memory->memory.sample_ns = monotonic_time_ns;
}

/* Only eBPF tells a waker's name. Without it, those of the targets are known. */
static void name_waker(const struct order *order, struct wait_record *wait)
{
    const struct task *waker = map_get_pointer(&order->processes.tasks_by_tid, wait->waker_tid);
    if (waker && wait->waker_tid && !*wait->waker_comm)
        memcpy(wait->waker_comm, waker->comm, sizeof wait->waker_comm - 1);
}

static void add_sample(struct order *order, const struct record *record)
{
    struct record interrupted;
    if (UNLIKELY(record->sample.is_in_tick)) {
        interrupted = *record;
        ticks_leave_interrupt(&order->ticks, &order->registry->kernel, &interrupted);
        record = &interrupted;
    }
    struct task *task = processes_task(&order->processes, record->pid, record->tid);
    struct process *process = task->process;
    enum stop refusal;
    bool has_stack = wants_stack(order, task, record, &refusal);
    struct raw_sample *raw =
        raw_batch_add_sample(order->batch, &(struct sample){.time_ns = record->time_ns,
                                                            .period = record->sample.period,
                                                            .event = record->event,
                                                            .thread = thread_of(order, task),
                                                            .cpu = record->cpu,
                                                            .stop = refusal});
    struct span growth = record->parts[PART_COUNTERS];
    if (record->sample.counters_are_growth && growth.size) {
        uint64_t counters[SAMPLE_MAX_COUNTERS] = {0};
        memcpy(counters, growth.bytes, growth.size);
        raw->sample.field_count = fields_from_counters(counters, raw->fields);
        raw->sample.fields = raw->fields;
    }
    if (UNLIKELY(record->sample.format)) {
        raw->sample.field_count +=
            trace_fields_decode(order->profile, record->sample.format, record->parts[PART_RAW],
                                raw->fields + raw->sample.field_count);
        raw->sample.fields = raw->fields;
    }
    if (UNLIKELY(order->profile->wants_branches) && record->parts[PART_BRANCHES].size) {
        raw->sample.field_count += branches_to_fields(
            order->profile, record->parts[PART_BRANCHES], raw->fields + raw->sample.field_count,
            ARRAY_COUNT(raw->fields) - raw->sample.field_count);
        raw->sample.fields = raw->fields;
    }
    raw->is_wait = record->parts[PART_WAIT].size;
    if (raw->is_wait) {
        memcpy(&raw->wait, record->parts[PART_WAIT].bytes, sizeof raw->wait);
        name_waker(order, &raw->wait);
    }
    if (UNLIKELY(record->sample.block))
        heap_samples_set_fields(order->profile, record, raw);
    if (!has_stack) {
        lease_return(record->lease);
        return;
    }
    if (UNLIKELY(process->is_in_exec) && record->sample.call_graph != CALL_GRAPH_NONE)
        process->is_in_exec = record_lacks_user_stack(record);
    uint8_t word_size = word_size_of_sample(process, record);
    if (UNLIKELY(process->lacks_vdso) && word_size)
        missing_vdso_replace(&order->missing_vdsos, order->registry, task, word_size);
    raw_sample_want_stack(raw, record, &process->maps);
    raw->record.sample.is_32_bit = word_size == 4;
    raw->is_in_exec = process->is_in_exec;
    raw->has_exited = task->exit_ns;
    if (LIKELY(!process->has_generated_code && !process->runtime_ids))
        return;
    if (order->live)
        prepare_memory(order, task, own_time(order, record->time_ns, CLOCK_MONOTONIC));
    if (process->has_generated_code)
        generated_code_attach(&order->generated_code, process, raw);
    if (process->runtime_ids)
        managed_stacks_unwind(&order->managed_stacks, process, raw);
}

static void add_comm(struct order *order, const struct record *record)
{
    struct processes *processes = &order->processes;
    struct task *task = record->comm.is_exec ? processes_exec(processes, record->pid)
                                             : processes_task(processes, record->pid, record->tid);
    task_rename(task, record_text(record));
    if (!record->comm.is_exec)
        return;
    generated_code_note_exec(&order->generated_code, record);
    if (order->live)
        live_processes_note_exec(order->live, task->process);
    if (!has_scope(order))
        announce(order, task->process);
}

static void prepare_live_parent(struct order *order, struct task *parent)
{
    live_processes_prepare_fork(order->live, parent);
    const struct process *process = parent->process;
    if (process->deferred_maps.count &&
        (wants_binaries(order, process) ||
         (!has_scope(order) && process->deferred_maps.count > MAX_INHERITED_DEFERRED_MAPS)))
        open_binaries(order, parent);
}

static void add_fork(struct order *order, const struct record *record)
{
    if (record->fork.is_existing)
        return;
    int32_t parent_pid = record->fork.parent_pid, parent_tid = record->fork.parent_tid;
    bool is_process = record->pid != parent_pid;
    if (order->live && is_process)
        prepare_live_parent(order, processes_task(&order->processes, parent_pid, parent_tid));
    processes_fork(&order->processes, record->pid, record->tid, parent_pid, parent_tid);
    if (is_process)
        emit_change(
            order,
            (struct change){.kind = CHANGE_FORK, .pid = record->pid, .parent_pid = parent_pid},
            NULL);
}

static void add_exit(struct order *order, const struct record *record)
{
    processes_exit(&order->processes, record->tid, record->time_ns);
    if (record->pid == record->tid)
        emit_change(order, (struct change){.kind = CHANGE_EXIT, .pid = record->pid}, NULL);
}

static void add_loss(struct order *order, const struct record *record, enum loss_cause cause,
                     uint64_t count)
{
    struct loss loss = {
        .time_ns = record->time_ns, .count = count, .cause = cause, .cpu = record->cpu};
    if (count)
        raw_batch_add_change(order->batch, (struct raw_change){.is_loss = true, .loss = loss});
}

static void distrust_processes(struct order *order, bool were_records_lost)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&order->processes.by_pid, &position));) {
        struct process *process = map_entry_pointer(entry);
        process->is_stale |= were_records_lost;
        process->is_suspect = !were_records_lost;
        process->verdict = SCOPE_UNJUDGED;
    }
}

static void add_note(struct profile *profile, const struct record *record)
{
    struct note note = {
        .time_ns = record->time_ns, .end_ns = record->note.end_ns, .cpu = record->cpu};
    note.kind = profile_intern(profile, record->note.kind);
    note.text = profile_intern(profile, record_text(record));
    (void)row_set_intern(&profile->notes, note);
}

void order_add(struct order *order, const struct record *record)
{
    if (record->time_ns && record->kind != RECORD_NOTE && record->kind != RECORD_SPAN)
        order->now_ns = record->time_ns;
    switch (record->kind) {
    case RECORD_SAMPLE:
        add_sample(order, record);
        break;
    case RECORD_HEAP:
        heap_samples_add_stackless(order->profile, record, order->batch);
        break;
    case RECORD_MAP:
        add_mapping(order, record);
        break;
    case RECORD_KSYMBOL:
        kernel_symbols_add_ksymbol(&order->registry->kernel, record);
        break;
    case RECORD_COMM:
        add_comm(order, record);
        break;
    case RECORD_FORK:
        add_fork(order, record);
        break;
    case RECORD_EXIT:
        add_exit(order, record);
        break;
    case RECORD_LOST:
        add_loss(order, record, LOSS_RING, record->lost.count);
        break;
    case RECORD_LOST_IN_HARDWARE:
        add_loss(order, record, LOSS_HARDWARE, record->lost.count);
        break;
    case RECORD_LOST_IN_QUEUE:
        add_loss(order, record, LOSS_QUEUE, record->lost.count);
        break;
    case RECORD_LOST_TRACKING:
        add_loss(order, record, LOSS_TRACKING, record->lost.count);
        distrust_processes(order, true);
        break;
    case RECORD_GAP:
        if (record->pid)
            processes_task(&order->processes, record->pid, record->tid)->process->is_suspect = true;
        else
            distrust_processes(order, false);
        break;
    case RECORD_THROTTLE:
        add_loss(order, record, LOSS_THROTTLE, 1);
        break;
    case RECORD_UNKNOWN:
        add_loss(order, record, LOSS_UNKNOWN_RECORD, 1);
        break;
    case RECORD_SPAN:
        vector_push(
            &order->profile->spans,
            (struct time_span){.start_ns = record->span.start_ns,
                               .duration_ns =
                                   record->time_ns - MIN(record->span.start_ns, record->time_ns),
                               .pid = record->pid,
                               .tid = record->tid,
                               .name = profile_intern(order->profile, record_text(record))});
        break;
    case RECORD_NOTE:
        add_note(order->profile, record);
        break;
    case RECORD_SWITCH:
    case RECORD_IGNORED:
        break;
    }
}

void order_meet(struct order *order, int32_t pid, bool is_sure_to_be_sampled)
{
    struct task *task = live_processes_meet(order->live, pid);
    if (!task || !is_sure_to_be_sampled || has_scope(order))
        return;
    open_binaries(order, task);
    if (task->process->runtime_ids) {
        prepare_memory(order, task, monotonic_ns());
        managed_stacks_meet(&order->managed_stacks, task->process);
    }
}

void order_describe_again(struct order *order, bool with_cmdlines)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&order->processes.by_pid, &position));) {
        struct process *process = map_entry_pointer(entry);
        if (with_cmdlines && process->is_announced) {
            if (!process->cmdline.count && !process->tasks->exit_ns)
                admission_read_cmdline(&order->live->admission, process);
            announce(order, process);
        }
        for (struct task *task = process->tasks; task; task = task->next)
            task->profile_thread = 0;
        maps_each (mapping, &process->maps)
            emit_mapping(order, process->pid, mapping);
    }
}

void order_drop_binaries(struct order *order)
{
    missing_vdsos_deinit(&order->missing_vdsos);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&order->processes.by_pid, &position));) {
        struct process *process = map_entry_pointer(entry);
        live_processes_defer_all(process);
        moved_text_deinit(&process->moved_text);
        process_drop_runtimes(process);
    }
    managed_stacks_deinit(&order->managed_stacks);
}
