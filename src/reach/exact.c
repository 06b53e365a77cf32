#include "reach/exact.h"

#include "base/clock.h"
#include "os/targets.h"

#include <errno.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { EVENTS_BETWEEN_POLLS = 256, LEAVING_RECHECK_MS = 10 };

struct traced_process {
    pid_t pid;
    size_t thread_count;
    int memory_fd;
    struct traced_mappings mappings;
    bool is_cleared; /* of breakpoints, for good */
};

struct exact {
    pid_t child;
    int child_signals;
    uint64_t started_wall_ns;
    struct traced_binaries binaries;
    struct map processes_by_pid, processes_by_tid;
    struct map entering_handler; /* tids that are being stepped into a SIGTRAP handler */
    bool has_child_ended, is_leaving;
};

struct error *exact_create(const struct launch *launch, struct exact_scope scope,
                           struct exact **out)
{
    pid_t pid = launch_pid(launch);
    if (!trap_instruction(EM_X86_64).size && !trap_instruction(EM_AARCH64).size)
        return error_new("--exact works on x86-64 and aarch64 only");
    long options = PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    if (ptrace(PTRACE_SEIZE, pid, NULL, options) < 0)
        return error_errno("--exact needs ptrace, which a debugger, a seccomp filter or "
                           "kernel.yama.ptrace_scope denies");
    *out = NEW(struct exact);
    **out = (struct exact){
        .child = pid,
        .child_signals = launch_fd(launch),
        .started_wall_ns = clock_ns(CLOCK_REALTIME),
        .binaries = {.scope = scope,
                     .store = binary_store_create(&(struct binary_store_settings){0})}};
    return NULL;
}

static struct traced_process *process_of(struct exact *exact, pid_t tid)
{
    struct traced_process *process = map_get_pointer(&exact->processes_by_tid, tid);
    if (process)
        return process;
    pid_t pid = tracee_status_number(tid, "Tgid", 10);
    process = map_get_pointer(&exact->processes_by_pid, pid);
    if (!process) {
        process = NEW(struct traced_process);
        process->pid = pid;
        process->memory_fd = tracee_open_memory(tid);
        /* The command itself may still be a copy of Sonde. */
        if (pid != exact->child)
            traced_mappings_refresh(&process->mappings, &exact->binaries, tid, false);
        map_set_pointer(&exact->processes_by_pid, pid, process);
    }
    process->thread_count++;
    map_set_pointer(&exact->processes_by_tid, tid, process);
    return process;
}

static void process_destroy(struct traced_process *process)
{
    fd_cleanup(&process->memory_fd);
    vector_free(&process->mappings.known);
    free(process);
}

static void forget_thread(struct exact *exact, pid_t tid)
{
    struct traced_process *process = map_get_pointer(&exact->processes_by_tid, tid);
    map_set(&exact->processes_by_tid, tid, 0);
    map_set(&exact->entering_handler, tid, 0);
    if (process && --process->thread_count == 0) {
        map_set(&exact->processes_by_pid, process->pid, 0);
        process_destroy(process);
    }
}

/* Any request fails once its thread has been killed, as it is when its process exits. */
static struct error *error_unless_killed(pid_t tid, const char *action)
{
    int code = errno;
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) < 0 || info.si_code >> 8 == PTRACE_EVENT_EXIT)
        return NULL;
    errno = code;
    return error_errno("cannot %s in process %d, which may have made itself undumpable", action,
                       tid);
}

static struct error *plant(struct exact *exact, struct traced_process *process, pid_t tid,
                           bool is_after_exec)
{
    if (exact->is_leaving)
        return NULL;
    traced_mappings_refresh(&process->mappings, &exact->binaries, tid, is_after_exec);
    if (traced_mappings_write(&process->mappings, process->memory_fd, true))
        return NULL;
    return error_unless_killed(tid, "set breakpoints");
}

static struct error *follow_exec(struct exact *exact, struct traced_process *process, pid_t tid)
{
    /* A thread that calls exec takes over the id of the main thread. */
    unsigned long former_tid;
    if (ptrace(PTRACE_GETEVENTMSG, tid, NULL, &former_tid) == 0 && (pid_t)former_tid != tid)
        forget_thread(exact, former_tid);
    fd_cleanup(&process->memory_fd);
    process->memory_fd = tracee_open_memory(tid);
    process->mappings.known.count = 0;
    return plant(exact, process, tid, true);
}

/* Threads can run into one breakpoint together, and a forked child has a copy of its own. */
static struct error *pass_breakpoint(struct exact *exact, struct traced_process *process, pid_t tid,
                                     uint64_t address, bool *is_ours)
{
    struct breakpoints *owner;
    struct breakpoint *breakpoint = traced_mappings_find(&process->mappings, address, &owner);
    if (!breakpoint) {
        traced_mappings_refresh(&process->mappings, &exact->binaries, tid, false);
        breakpoint = traced_mappings_find(&process->mappings, address, &owner);
    }
    if (process->memory_fd < 0 && !process->mappings.known.count) {
        errno = EACCES;
        return error_unless_killed(tid, "remove a breakpoint");
    }
    *is_ours = breakpoint != NULL;
    if (!breakpoint)
        return NULL;
    if (!breakpoint->was_hit)
        vector_push(&owner->first_calls, breakpoint->address);
    breakpoint->was_hit = true;
    if (breakpoint->is_loader_hook) {
        TRY(plant(exact, process, tid, false));
        if (tracee_return(tid, process->memory_fd, owner->binary->image->word_size))
            return NULL;
    } else if (pwrite(process->memory_fd, breakpoint->original, owner->trap.size, address) > 0 &&
               tracee_set_pc(tid, address)) {
        return NULL;
    }
    return error_unless_killed(tid, "remove a breakpoint");
}

/* Sets @p signal to 0 unless the SIGTRAP is the program's own. */
static struct error *take_trap(struct exact *exact, struct traced_process *process, pid_t tid,
                               int *signal)
{
    bool is_ours = map_get(&exact->entering_handler, tid);
    siginfo_t info;
    uint64_t address;
    if (is_ours) {
        map_set(&exact->entering_handler, tid, 0);
        tracee_unblock(tid, SIGTRAP);
    } else if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 &&
               tracee_trap_address(tid, &info, &address)) {
        TRY(pass_breakpoint(exact, process, tid, address, &is_ours));
    }
    *signal = is_ours ? 0 : SIGTRAP;
    return NULL;
}

static void detach(struct exact *exact, pid_t tid, int signal)
{
    ptrace(PTRACE_DETACH, tid, NULL, (long)signal);
    forget_thread(exact, tid);
}

static struct error *set_free(struct exact *exact, struct traced_process *process, pid_t tid,
                              int signal)
{
    if (!process->is_cleared) {
        traced_mappings_refresh(&process->mappings, &exact->binaries, tid, false);
        if (!traced_mappings_write(&process->mappings, process->memory_fd, false))
            return error_unless_killed(tid, "remove the breakpoints");
        process->is_cleared = true;
    }
    if (tracee_has_pending_trap(tid) || map_get(&exact->entering_handler, tid))
        ptrace(PTRACE_CONT, tid, NULL, (long)signal);
    else
        detach(exact, tid, signal);
    return NULL;
}

/*
 * A breakpoint that is hit while SIGTRAP is blocked makes the kernel drop the program's handler.
 * So a thread is stepped into that handler, where the signal is unblocked again.
 */
static void resume(struct exact *exact, pid_t tid, int signal)
{
    bool enters_handler =
        signal == SIGTRAP && (tracee_status_number(tid, "SigCgt", 16) >> (SIGTRAP - 1) & 1);
    if (enters_handler)
        map_set(&exact->entering_handler, tid, true);
    ptrace(enters_handler ? PTRACE_SINGLESTEP : PTRACE_CONT, tid, NULL, (long)signal);
}

/* It is traced from birth, so it must be waited for even if Sonde leaves before it first stops. */
static void note_offspring(struct exact *exact, pid_t parent)
{
    unsigned long tid;
    if (ptrace(PTRACE_GETEVENTMSG, parent, NULL, &tid) == 0 &&
        !map_get(&exact->processes_by_tid, tid) &&
        tracee_status_number(tid, "TracerPid", 10) == (uint64_t)getpid())
        process_of(exact, tid);
}

static struct error *handle_stop(struct exact *exact, pid_t tid, int status)
{
    int event = status >> 16, signal = event ? 0 : WSTOPSIG(status);
    if (event == PTRACE_EVENT_EXIT) {
        /* A main thread that ends before the others would never stop again to be set free. */
        detach(exact, tid, 0);
        return NULL;
    }
    struct traced_process *process = process_of(exact, tid);
    if (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK)
        note_offspring(exact, tid);
    if (event == PTRACE_EVENT_EXEC)
        TRY(follow_exec(exact, process, tid));
    if (signal == SIGTRAP)
        TRY(take_trap(exact, process, tid, &signal));
    if (exact->is_leaving)
        return set_free(exact, process, tid, signal);
    if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, tid, NULL, NULL); /* Job control has stopped it. */
    else
        resume(exact, tid, signal);
    return NULL;
}

/* Handle one event of the thread @p tid, or with 0 of any. The launch reaps the command itself. */
static struct error *take_event(struct exact *exact, pid_t tid, bool *was_there)
{
    siginfo_t info = {0};
    if (waitid(tid ? P_PID : P_ALL, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0) {
        forget_thread(exact, tid);
        return tid ? NULL : error_errno("cannot wait for the command");
    }
    int status = 0;
    *was_there = info.si_pid != 0;
    if (info.si_pid == exact->child && info.si_code != CLD_TRAPPED)
        exact->has_child_ended = true;
    else if (!info.si_pid || waitpid(info.si_pid, &status, WNOHANG | __WALL) <= 0)
        return NULL;
    if (WIFSTOPPED(status))
        return handle_stop(exact, info.si_pid, status);
    forget_thread(exact, info.si_pid);
    return NULL;
}

/* True if @p other_fd is readable. */
static bool await_event(const struct exact *exact, int other_fd, int timeout_ms)
{
    struct pollfd watched[] = {{exact->child_signals, POLLIN}, {other_fd, POLLIN}};
    struct signalfd_siginfo info;
    poll(watched, ARRAY_COUNT(watched), timeout_ms);
    if (watched[0].revents && read(exact->child_signals, &info, sizeof info) < 0)
        return false;
    return watched[1].revents;
}

static id_list list_threads(const struct exact *exact)
{
    id_list tids = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&exact->processes_by_tid, &position));)
        vector_push(&tids, entry->key);
    return tids;
}

/* No wait here may block: a parent in vfork(), for one, stops only after its child is free. */
static struct error *leave(struct exact *exact)
{
    exact->is_leaving = true;
    while (exact->processes_by_tid.count) {
        OWNED_VECTOR id_list tids = list_threads(exact);
        bool made_progress = false;
        vector_each (tid, &tids) {
            bool was_there = false;
            TRY(take_event(exact, *tid, &was_there));
            made_progress |= was_there;
            if (!was_there && ptrace(PTRACE_INTERRUPT, *tid, NULL, NULL) < 0)
                forget_thread(exact, *tid);
        }
        if (!made_progress)
            await_event(exact, -1, LEAVING_RECHECK_MS);
    }
    return NULL;
}

struct error *exact_run(struct exact *exact, int stop_fd, uint64_t deadline_ns)
{
    process_of(exact, exact->child);
    for (size_t events = 1; !exact->has_child_ended; events++) {
        bool was_there = false;
        TRY(take_event(exact, 0, &was_there));
        if (was_there && events % EVENTS_BETWEEN_POLLS)
            continue;
        if (await_event(exact, stop_fd, was_there ? 0 : milliseconds_until(deadline_ns)) ||
            monotonic_ns() >= deadline_ns)
            break;
    }
    return leave(exact);
}

const struct traced_binaries *exact_binaries(const struct exact *exact)
{
    return &exact->binaries;
}

void exact_add_run(const struct exact *exact, const char *name, struct coverage *coverage)
{
    struct reach_run run = {.id = hash_mix(hash_mix(exact->started_wall_ns) + exact->child),
                            .started_wall_ns = exact->started_wall_ns,
                            .source = REACH_FROM_EXACT,
                            .pid = exact->child,
                            .name = strings_intern(&coverage->strings, name)};
    run_number number = coverage_add_run(coverage, run);
    vector_each (each, &exact->binaries.all) {
        const struct breakpoints *breakpoints = *each;
        if (!breakpoints->covers_functions || !breakpoints->sorted.count)
            continue;
        uint32_t module =
            coverage_add_module(coverage, &breakpoints->identity, breakpoints->binary->path);
        struct visit visit = coverage_visit(coverage, number, module, true);
        vector_each (address, &breakpoints->first_calls)
            visit_add_called(&visit, *address);
    }
}

void exact_destroy(struct exact *exact)
{
    if (!exact)
        return;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&exact->processes_by_pid, &position));)
        process_destroy(map_entry_pointer(entry));
    map_deinit(&exact->processes_by_pid);
    map_deinit(&exact->processes_by_tid);
    map_deinit(&exact->entering_handler);
    traced_binaries_deinit(&exact->binaries);
    free(exact);
}
