#include "kernel/roster.h"

#include "base/clock.h"
#include "base/map.h"
#include "kernel/proc.h"

struct member {
    int32_t pid, tid; /* the latter is 0 for a whole process */
    uint64_t start_ticks;
};

struct roster {
    VECTOR(struct member) members;
    uint64_t start_ticks;
    bool is_command;
};

/* A process outlives its first thread, which stays as a zombie. */
static bool is_alive(const struct member *member)
{
    struct proc_stat now;
    return proc_read_thread_stat(member->pid, member->tid ? member->tid : member->pid, &now) &&
           now.start_ticks == member->start_ticks &&
           ((now.state != 'Z' && now.state != 'X') || (!member->tid && now.thread_count > 1));
}

static struct error *add_member(struct roster *roster, int32_t id, bool is_thread)
{
    const char *kind = is_thread ? "thread" : "process";
    struct member member = {proc_process_of(id), is_thread ? id : 0};
    struct proc_stat stat;
    if (!proc_read_thread_stat(member.pid, is_thread ? id : member.pid, &stat))
        return error_new("there is no %s %d", kind, id);
    member.start_ticks = stat.start_ticks;
    if (!is_alive(&member))
        return error_new("%s %d has ended", kind, id);
    vector_push(&roster->members, member);
    return NULL;
}

struct error *roster_create(const struct targets *targets, int32_t command_pid, struct roster **out)
{
    OWNED(roster) struct roster *roster = NEW(struct roster);
    roster->start_ticks = clock_ns(CLOCK_BOOTTIME) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    roster->is_command = targets_are_command(targets);
    vector_each (pid, &targets->pids)
        TRY(add_member(roster, *pid, false));
    vector_each (tid, &targets->tids)
        TRY(add_member(roster, *tid, true));
    if (roster->is_command) {
        struct proc_stat stat = {0};
        proc_read_stat(command_pid, &stat);
        vector_push(
            &roster->members,
            (struct member){command_pid, targets->no_inherit ? command_pid : 0, stat.start_ticks});
    }
    *out = MOVE(roster);
    return NULL;
}

void roster_destroy(struct roster *roster)
{
    if (!roster)
        return;
    vector_free(&roster->members);
    free(roster);
}

static void add_threads(int32_t pid, uint64_t since_ticks, thread_list *out)
{
    OWNED_VECTOR id_list tids = {0};
    proc_list_threads(pid, &tids);
    struct proc_stat stat;
    vector_each (tid, &tids)
        if (!since_ticks ||
            (proc_read_thread_stat(pid, *tid, &stat) && stat.start_ticks > since_ticks))
            vector_push(out, (struct thread_ref){pid, *tid});
}

static void add_descendants(const struct roster *roster, thread_list *out)
{
    SCOPED(map) struct map family = {0};
    vector_each (member, &roster->members)
        map_set(&family, member->pid, true);
    if (roster->is_command) /* Its orphans become Sonde's children. */
        map_set(&family, getpid(), true);
    OWNED_VECTOR id_list pids = {0};
    OWNED_VECTOR VECTOR(struct proc_stat) young = {0};
    proc_list_ids("/proc", &pids);
    struct proc_stat stat;
    vector_each (pid, &pids)
        if (proc_read_stat(*pid, &stat) && stat.start_ticks >= roster->start_ticks)
            vector_push(&young, stat);
    for (size_t known = 0; known != family.count;) {
        known = family.count;
        vector_each (process, &young) {
            if (map_get(&family, process->pid) || !map_get(&family, process->parent_pid))
                continue;
            map_set(&family, process->pid, true);
            add_threads(process->pid, 0, out);
        }
    }
}

void roster_list(const struct roster *roster, bool with_heirs, thread_list *out)
{
    out->count = 0;
    vector_each (member, &roster->members) {
        if (!is_alive(member))
            continue;
        if (member->tid)
            vector_push(out, (struct thread_ref){member->pid, member->tid});
        /* Nothing says which thread made another, so a named thread is credited with all. */
        if (!member->tid || with_heirs)
            add_threads(member->pid, member->tid ? roster->start_ticks : 0, out);
    }
    if (with_heirs)
        add_descendants(roster, out);
}

bool roster_has_ended(struct roster *roster)
{
    if (roster->is_command)
        return false;
    while (roster->members.count && !is_alive(&roster->members.items[roster->members.count - 1]))
        roster->members.count--;
    return !roster->members.count;
}
