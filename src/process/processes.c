#include "process/processes.h"

#include "base/clock.h"

#include <stdio.h>

#define LINGER_NS NS_PER_SECOND

static struct task *find_task(const struct processes *processes, int32_t tid)
{
    return map_get_pointer(&processes->tasks_by_tid, (uint32_t)tid);
}

static struct process *find_process(const struct processes *processes, int32_t pid)
{
    return map_get_pointer(&processes->by_pid, (uint32_t)pid);
}

void process_drop_runtimes(struct process *process)
{
    if (process->runtimes)
        process->runtimes->destroy(process->runtimes);
    process->runtimes = NULL;
}

static void process_destroy(struct process *process)
{
    process_drop_runtimes(process);
    live_memory_destroy(process->memory);
    maps_deinit(&process->maps);
    moved_text_deinit(&process->moved_text);
    buffer_deinit(&process->cmdline);
    deferred_maps_deinit(&process->deferred_maps);
    free(process);
}

static void process_inherit(struct process *child, const struct process *parent)
{
    maps_copy(&child->maps, &parent->maps);
    maps_copy(&child->moved_text.replaced, &parent->moved_text.replaced);
    child->moved_text.has_unknown_past = parent->moved_text.has_unknown_past;
    child->moved_text.checks_left = parent->moved_text.checks_left;
    buffer_put(&child->cmdline, parent->cmdline.items, parent->cmdline.count);
    deferred_maps_copy(&child->deferred_maps, &parent->deferred_maps);
    child->has_generated_code = parent->has_generated_code;
    child->has_jitdump = parent->has_jitdump;
    child->runtime_ids = parent->runtime_ids;
    child->is_stale = parent->is_stale;
    child->is_suspect = parent->is_suspect;
    child->parent_pid = parent->pid;
    child->is_announced = parent->is_announced;
    child->word_size = parent->word_size;
    child->lacks_vdso = parent->lacks_vdso;
}

/* A process goes with its last thread. */
static void remove_task(struct processes *processes, struct task *task)
{
    struct process *process = task->process;
    *(task->previous ? &task->previous->next : &process->tasks) = task->next;
    if (task->next)
        task->next->previous = task->previous;
    map_set(&processes->tasks_by_tid, (uint32_t)task->tid, 0);
    free(task);
    if (process->tasks)
        return;
    map_set(&processes->by_pid, (uint32_t)process->pid, 0);
    process_destroy(process);
}

static void remove_process(struct processes *processes, int32_t pid)
{
    for (struct process *process; (process = find_process(processes, pid));)
        remove_task(processes, process->tasks);
}

static struct task *add_task(struct processes *processes, int32_t pid, int32_t tid)
{
    struct process *process = find_process(processes, pid);
    if (!process) {
        process = NEW(struct process);
        process->pid = pid;
        process->is_stale = true;
        map_set_pointer(&processes->by_pid, (uint32_t)pid, process);
    }
    struct task *task = NEW(struct task);
    task->tid = tid;
    task->process = process;
    task->next = process->tasks;
    if (task->next)
        task->next->previous = task;
    process->tasks = task;
    map_set_pointer(&processes->tasks_by_tid, (uint32_t)tid, task);
    return task;
}

struct task *processes_task(struct processes *processes, int32_t pid, int32_t tid)
{
    struct task *task = find_task(processes, tid);
    if (LIKELY(task && task->process->pid == pid)) {
        /* Here, so that a renaming need not visit every thread. */
        if (task->renamings_seen != task->process->renamings)
            task->profile_thread = 0;
        task->renamings_seen = task->process->renamings;
        return task;
    }
    if (task)
        remove_task(processes, task);
    return add_task(processes, pid, tid);
}

struct task *processes_fork(struct processes *processes, int32_t pid, int32_t tid,
                            int32_t parent_pid, int32_t parent_tid)
{
    if (tid == parent_tid)
        return processes_task(processes, pid, tid);
    if (pid != parent_pid)
        remove_process(processes, pid);
    const struct task *parent = processes_task(processes, parent_pid, parent_tid);
    if (find_task(processes, tid))
        remove_task(processes, find_task(processes, tid));
    struct task *task = add_task(processes, pid, tid);
    task_rename(task, parent->comm);
    task->is_comm_known = parent->is_comm_known;
    if (pid != parent_pid)
        process_inherit(task->process, parent->process);
    return task;
}

struct task *processes_exec(struct processes *processes, int32_t pid)
{
    const struct process *old = find_process(processes, pid);
    int32_t parent_pid = old ? old->parent_pid : 0;
    remove_process(processes, pid);
    struct task *task = processes_task(processes, pid, pid);
    task->process->parent_pid = parent_pid;
    task->process->is_stale = false;
    task->process->is_in_exec = true;
    return task;
}

static void remove_long_departed(struct processes *processes, uint64_t now_ns)
{
    /* In batches, so that the list is not shifted at each exit. */
    struct departure *all = processes->departed.items;
    if (all[0].time_ns + 2 * LINGER_NS > now_ns)
        return;
    size_t gone = 0;
    for (; gone < processes->departed.count && all[gone].time_ns + LINGER_NS <= now_ns; gone++) {
        struct task *task = find_task(processes, all[gone].tid);
        if (task && task->exit_ns == all[gone].time_ns)
            remove_task(processes, task);
    }
    processes->departed.count -= gone;
    memmove(all, all + gone, processes->departed.count * sizeof *all);
}

void processes_exit(struct processes *processes, int32_t tid, uint64_t time_ns)
{
    struct task *task = find_task(processes, tid);
    if (!task)
        return;
    task->exit_ns = MAX(time_ns, 1);
    vector_push(&processes->departed, (struct departure){.tid = tid, .time_ns = task->exit_ns});
    remove_long_departed(processes, time_ns);
}

void processes_deinit(struct processes *processes)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&processes->tasks_by_tid, &position));)
        free(map_entry_pointer(entry));
    position = 0;
    for (struct map_entry *entry; (entry = map_next(&processes->by_pid, &position));)
        process_destroy(map_entry_pointer(entry));
    map_deinit(&processes->tasks_by_tid);
    map_deinit(&processes->by_pid);
    vector_free(&processes->departed);
}

void task_rename(struct task *task, const char *comm)
{
    snprintf(task->comm, sizeof task->comm, "%s", comm);
    task->is_comm_known = true;
    task->profile_thread = 0;
    if (task->tid != task->process->pid)
        return;
    task->process->verdict = SCOPE_UNJUDGED;
    memcpy(task->process->name, task->comm, sizeof task->comm);
    task->process->renamings++;
}
