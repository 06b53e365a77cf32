#include "pipeline/live_processes.h"

#include "os/proc.h"

/* A JIT compiler maps code for as long as it runs, and /proc has what is left of that. */
enum { MAX_DEFERRED_MAPS = 2048 };

struct live_processes *live_processes_create(const struct live_settings *settings,
                                             struct processes *processes)
{
    struct live_processes *live = NEW(struct live_processes);
    live->settings = *settings;
    live->processes = processes;
    admission_init(&live->admission, &settings->admission);
    return live;
}

void live_processes_destroy(struct live_processes *live)
{
    if (!live)
        return;
    admission_deinit(&live->admission);
    free(live);
}

static void read_name(struct live_processes *live, int32_t pid, int32_t tid)
{
    OWNED_MEMORY char *name = proc_read_comm(pid, tid);
    if (name)
        task_rename(processes_task(live->processes, pid, tid), name);
}

static void keep_mapping(void *deferred, const struct record *map)
{
    deferred_maps_add(deferred, map);
}

/* Mappings that cannot be read again are dropped: no name is better than a stale one. */
static void read_process(struct live_processes *live, struct task *task)
{
    struct process *process = task->process;
    struct proc_gate *gate = &live->admission.gate;
    maps_deinit(&process->maps);
    deferred_maps_deinit(&process->deferred_maps);
    read_name(live, process->pid, process->pid);
    admission_read_cmdline(&live->admission, process);
    proc_gate_maps(gate, process->pid, task->tid, keep_mapping, &process->deferred_maps);
    /* The thread may have ended, and the process not. */
    if (!process->deferred_maps.count && task->tid != process->pid)
        proc_gate_maps(gate, process->pid, process->pid, keep_mapping, &process->deferred_maps);
    process->is_stale = proc_gate_is_stuck(gate, process->pid);
}

/* What could not be read is tried again when a sample needs it. */
static void read_process_early(struct live_processes *live, struct task *task)
{
    read_process(live, task);
    task->process->is_stale |= !task->process->deferred_maps.count;
}

/* A process that ends before it has answered keeps what was known. */
static void check_process(struct live_processes *live, struct task *task)
{
    struct process *process = task->process;
    struct proc_gate *gate = &live->admission.gate;
    SCOPED(deferred_maps) struct deferred_maps now = {0};
    SCOPED(buffer) struct buffer cmdline = {0};
    proc_gate_maps(gate, process->pid, task->tid, keep_mapping, &now);
    if (!now.count && task->tid != process->pid)
        proc_gate_maps(gate, process->pid, process->pid, keep_mapping, &now);
    process->is_suspect = proc_gate_is_stuck(gate, process->pid);
    if (!now.count || !(proc_gate_cmdline(gate, process->pid, process->pid, &cmdline) ||
                        proc_gate_cmdline(gate, process->pid, task->tid, &cmdline)))
        return;
    process->is_stale = false;
    maps_deinit(&process->maps);
    deferred_maps_copy(&process->deferred_maps, &now);
    read_name(live, process->pid, process->pid);
}

struct task *live_processes_meet(struct live_processes *live, int32_t pid)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(pid, &tids);
    struct task *shown_by = NULL;
    vector_each (tid, &tids) {
        struct task *task = processes_task(live->processes, pid, *tid);
        read_name(live, pid, *tid);
        /* A first thread that has exited shows no mappings, but the second does. */
        if (task->process->is_stale && tid <= tids.items + 1)
            read_process_early(live, shown_by = task);
    }
    return shown_by;
}

void live_processes_prepare_fork(struct live_processes *live, struct task *parent)
{
    if (parent->process->is_stale && !live->settings.only_counts)
        read_process_early(live, parent);
}

void live_processes_note_exec(struct live_processes *live, struct process *process)
{
    if (!live->settings.only_counts && !live->settings.admission.skips_cmdlines)
        admission_read_cmdline(&live->admission, process);
}

bool live_processes_admit(struct live_processes *live, struct task *task, enum stop *refusal)
{
    struct process *process = task->process;
    bool is_nameless = !task->profile_thread && !task->is_comm_known;
    if (live->settings.only_counts) {
        if (is_nameless) {
            read_name(live, process->pid, process->pid);
            read_name(live, process->pid, task->tid);
        }
        *refusal = STOP_NOT_REQUESTED;
        return false;
    }
    proc_gate_collect(&live->admission.gate);
    if (process->is_suspect)
        check_process(live, task);
    if (process->is_stale && process->verdict != SCOPE_OUT)
        read_process(live, task);
    if (is_nameless && !task->is_comm_known)
        read_name(live, process->pid, task->tid);
    bool is_admitted = admission_admits(&live->admission, process) &&
                       !proc_gate_is_stuck(&live->admission.gate, process->pid);
    *refusal = process->verdict == SCOPE_OUT ? STOP_OUT_OF_SCOPE : STOP_PROC_TIMEOUT;
    return is_admitted;
}

void live_processes_defer(struct process *process, const struct record *map)
{
    if (process->deferred_maps.count >= MAX_DEFERRED_MAPS) {
        deferred_maps_deinit(&process->deferred_maps);
        process->is_stale = true;
    }
    deferred_maps_add(&process->deferred_maps, map);
}

void live_processes_defer_all(struct process *process)
{
    struct deferred_maps all = {0};
    maps_each (mapping, &process->maps) {
        const struct binary *binary = mapping->binary;
        struct record record = {
            .map = {.start = mapping->start,
                    .size = mapping->end - mapping->start,
                    .file_offset = mapping->start + mapping->file_bias},
            .parts[PART_TEXT] = {(const uint8_t *)binary->path, strlen(binary->path) + 1}};
        if (binary->kind == BINARY_FILE)
            record.map.build_id = binary->build_id;
        /* Without a build id, only the inode in /proc proves that a file is still the same. */
        if (binary->kind == BINARY_FILE && !binary->build_id.size)
            process->is_stale = true;
        else
            deferred_maps_add(&all, &record);
    }
    maps_deinit(&process->maps);
    deferred_maps_take(&process->deferred_maps, process->pid, process->pid, keep_mapping, &all);
    process->deferred_maps = all;
}
