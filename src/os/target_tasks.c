#include "os/target_tasks.h"

#include "base/clock.h"
#include "base/map.h"
#include "os/proc.h"

#include <errno.h>

struct member {
    int32_t pid, tid; /* the latter is 0 for a whole process */
    int status_fd;
};

struct target_tasks {
    VECTOR(struct member) members;
    uint64_t start_ticks;
    bool is_command, has_earlier_descendants;
};

/* A process outlives its first thread, which stays as a zombie. */
static bool is_alive(const struct member *member)
{
    struct proc_status now;
    return proc_read_open_status(member->status_fd, &now) &&
           ((now.state != 'Z' && now.state != 'X') || (!member->tid && now.thread_count > 1));
}

static struct error *add_member(struct target_tasks *tasks, int32_t id, bool is_thread)
{
    const char *kind = is_thread ? "thread" : "process";
    struct member member = {.pid = proc_process_of(id), .tid = is_thread ? id : 0};
    member.status_fd = proc_open_status(member.pid, is_thread ? id : member.pid);
    if (member.status_fd < 0)
        return errno == EMFILE ? error_errno("cannot watch %s %d", kind, id)
                               : error_new("there is no %s %d", kind, id);
    vector_push(&tasks->members, member);
    if (!is_alive(&member))
        return error_new("%s %d has ended", kind, id);
    return NULL;
}

static struct error *add_all_processes(struct target_tasks *tasks)
{
    OWNED_VECTOR id_list pids = {0};
    proc_list_ids("/proc", &pids);
    vector_each (pid, &pids) {
        OWNED(error) struct error *error = add_member(tasks, *pid, false);
        if (error && error->code == EMFILE)
            return MOVE(error);
    }
    return NULL;
}

struct error *target_tasks_create(const struct targets *targets, int32_t command_pid,
                                  struct target_tasks **out)
{
    OWNED(target_tasks) struct target_tasks *tasks = NEW(struct target_tasks);
    tasks->start_ticks = clock_ns(CLOCK_BOOTTIME) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    tasks->is_command = targets_are_command(targets);
    tasks->has_earlier_descendants = targets->with_descendants;
    vector_each (pid, &targets->pids)
        TRY(add_member(tasks, *pid, false));
    vector_each (tid, &targets->tids)
        TRY(add_member(tasks, *tid, true));
    if (targets->by_thread)
        TRY(add_all_processes(tasks));
    if (tasks->is_command)
        vector_push(&tasks->members,
                    (struct member){.pid = command_pid,
                                    .tid = targets->no_inherit ? command_pid : 0,
                                    .status_fd = proc_open_status(command_pid, command_pid)});
    *out = MOVE(tasks);
    return NULL;
}

void target_tasks_destroy(struct target_tasks *tasks)
{
    if (!tasks)
        return;
    vector_each (member, &tasks->members)
        fd_cleanup(&member->status_fd);
    vector_free(&tasks->members);
    free(tasks);
}

void target_tasks_take(struct target_tasks *tasks, struct target_tasks *more)
{
    vector_each (member, &more->members)
        vector_push(&tasks->members, *member);
    more->members.count = 0;
}

static void add_threads(int32_t pid, uint64_t since_ticks, thread_list *out)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(pid, &tids);
    struct proc_stat stat;
    vector_each (tid, &tids)
        if (!since_ticks ||
            (proc_read_thread_stat(pid, *tid, &stat) && stat.start_ticks > since_ticks))
            vector_push(out, (struct thread_ref){.pid = pid, .tid = *tid});
}

static void add_descendants(const struct target_tasks *tasks, thread_list *out)
{
    SCOPED(map) struct map family = {0};
    vector_each (member, &tasks->members)
        map_set(&family, member->pid, true);
    if (tasks->is_command) /* Its orphans become Sonde's children. */
        map_set(&family, getpid(), true);
    OWNED_VECTOR id_list pids = {0};
    OWNED_VECTOR VECTOR(struct proc_status) all = {0};
    proc_list_ids("/proc", &pids);
    struct proc_status status;
    vector_each (pid, &pids)
        if (proc_read_status(*pid, *pid, &status))
            vector_push(&all, status);
    for (size_t known = 0; known != family.count;) {
        known = family.count;
        vector_each (process, &all) {
            /* No stranger's `stat` is read, as that can hang. */
            struct proc_stat stat;
            if (map_get(&family, process->pid) || !map_get(&family, process->parent_pid) ||
                process->pid == getpid() ||
                (!tasks->has_earlier_descendants &&
                 (!proc_read_stat(process->pid, &stat) || stat.start_ticks < tasks->start_ticks)))
                continue;
            map_set(&family, process->pid, true);
            add_threads(process->pid, 0, out);
        }
    }
}

void target_tasks_list(const struct target_tasks *tasks, bool with_descendants, thread_list *out)
{
    out->count = 0;
    vector_each (member, &tasks->members) {
        if (!is_alive(member))
            continue;
        if (member->tid)
            vector_push(out, (struct thread_ref){.pid = member->pid, .tid = member->tid});
        /* Nothing says which thread made another, so a named thread is credited with all. */
        if (!member->tid || with_descendants)
            add_threads(member->pid, member->tid ? tasks->start_ticks : 0, out);
    }
    if (with_descendants || tasks->has_earlier_descendants)
        add_descendants(tasks, out);
}

bool target_tasks_has_ended(struct target_tasks *tasks)
{
    if (tasks->is_command)
        return false;
    while (tasks->members.count && !is_alive(&tasks->members.items[tasks->members.count - 1]))
        fd_cleanup(&tasks->members.items[--tasks->members.count].status_fd);
    return !tasks->members.count;
}
