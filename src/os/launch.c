#include "os/launch.h"

#include "base/clock.h"
#include "base/exit_hook.h"
#include "base/map.h"
#include "os/proc.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define GRACE_NS (2 * NS_PER_SECOND)
#define KILL_WAIT_NS (5 * NS_PER_SECOND)

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, RECHECK_MS = 20 };

struct launch {
    pid_t pid;
    char *name;
    int gate; /* a byte through it releases the child, which answers only if exec fails */
    int child_signals;
    bool has_ended;
    int status;
    struct map strangers; /* children that Sonde had before, from whatever called exec on it */
    struct exit_hook exit_hook;
};

typedef VECTOR(struct proc_status) process_list;

/* Like the limit itself, this belongs to the process. */
static struct rlimit original_descriptor_limit;

void launch_raise_own_descriptor_limit(void)
{
    if (original_descriptor_limit.rlim_max ||
        getrlimit(RLIMIT_NOFILE, &original_descriptor_limit) < 0)
        return;
    rlim_t max_fds = original_descriptor_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = max_fds, .rlim_max = max_fds});
}

static _Noreturn void become_command(const struct launch_settings *settings, int gate)
{
    if (!settings->outlives_sonde)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(STATUS_CANNOT_RUN);
    if (original_descriptor_limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &original_descriptor_limit);
    if (settings->output_fd)
        dup2(settings->output_fd, STDOUT_FILENO);
    for (char *const *setting = settings->environment; setting && *setting; setting++)
        putenv(*setting);
    signals_restore(settings->signals ? *settings->signals : signals_inherited());
    execvp(settings->argv[0], settings->argv);
    int code = errno;
    send(gate, &code, sizeof code, MSG_NOSIGNAL);
    _exit(STATUS_NOT_FOUND);
}

static int compare_parents(const void *a, const void *b)
{
    return COMPARE(((const struct proc_status *)a)->parent_pid,
                   ((const struct proc_status *)b)->parent_pid);
}

static bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static process_list list_descendants(const struct launch *launch)
{
    process_list found = {0};
    if (!has_children())
        return found;
    OWNED_VECTOR id_list pids = {0};
    OWNED_VECTOR process_list all = {0};
    struct proc_status process;
    proc_list_ids("/proc", &pids);
    vector_each (pid, &pids)
        if (proc_read_status(*pid, *pid, &process) && !map_get(&launch->strangers, *pid))
            vector_push(&all, process);
    vector_sort(&all, compare_parents);
    for (size_t searched = 0; searched <= found.count && found.count < all.count; searched++) {
        pid_t parent = searched ? found.items[searched - 1].pid : getpid();
        for (size_t at = vector_rank(&all, parent_pid, parent - 1);
             at < all.count && all.items[at].parent_pid == parent; at++)
            vector_push(&found, all.items[at]);
    }
    return found;
}

static struct error *watch_children(struct launch *launch)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    OWNED_VECTOR process_list strangers = list_descendants(launch);
    vector_each (stranger, &strangers)
        map_set(&launch->strangers, stranger->pid, true);
    launch->child_signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    return launch->child_signals < 0 ? error_errno("cannot watch the command") : NULL;
}

static void end_without_memory(void *launch);

struct error *launch_create(const struct launch_settings *settings, struct launch **out)
{
    OWNED(launch) struct launch *launch = NEW(struct launch);
    *launch =
        (struct launch){.name = string_copy(settings->argv[0]), .gate = -1, .child_signals = -1};
    TRY(watch_children(launch));
    signals_leave_to_command();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("cannot start %s", launch->name);
    launch->gate = ends[0];
    OWNED_FD int child_end = ends[1];
    launch->pid = fork();
    if (launch->pid < 0)
        return error_errno("cannot start %s", launch->name);
    if (!launch->pid) {
        close(launch->gate);
        become_command(settings, child_end);
    }
    exit_hook_add(&launch->exit_hook, end_without_memory, launch);
    *out = MOVE(launch);
    return NULL;
}

static struct error *exec_failure(const char *name, int code)
{
    errno = code;
    struct error *error = error_errno("cannot run %s", name);
    error->status = code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    return error;
}

struct error *launch_release(struct launch *launch)
{
    OWNED_FD int gate = fd_move(&launch->gate);
    int code;
    send(gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(gate, &code, sizeof code)) != sizeof code)
        return NULL;
    launch->has_ended = TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0)) > 0;
    return exec_failure(launch->name, code);
}

struct error *launch_in_place(char *const *argv)
{
    signals_restore(signals_inherited());
    execvp(*argv, argv);
    return exec_failure(*argv, errno);
}

int32_t launch_pid(const struct launch *launch)
{
    return launch->pid;
}

int launch_fd(const struct launch *launch)
{
    return launch->child_signals;
}

bool launch_has_ended(struct launch *launch)
{
    struct signalfd_siginfo info;
    while (read(launch->child_signals, &info, sizeof info) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        map_set(&launch->strangers, pid, false);
        if (pid == launch->pid && !launch->has_ended) {
            launch->has_ended = true;
            launch->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
    return launch->has_ended;
}

int launch_status(const struct launch *launch)
{
    return launch->status;
}

/* The parent is checked after the pidfd has pinned the pid, so that no stranger is ever hit. */
static void signal_process(const struct proc_status *process, int number)
{
    OWNED_FD int pidfd = syscall(SYS_pidfd_open, process->pid, 0);
    struct proc_status now;
    if (!proc_read_status(process->pid, process->pid, &now) ||
        (now.parent_pid != process->parent_pid && now.parent_pid != getpid()))
        return;
    if (pidfd < 0 || syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0) < 0)
        kill(process->pid, number); /* Before Linux 5.3, or under a filter that predates it. */
}

/* Signal the descendants outside the process group @p spared. False if there are none at all. */
static bool signal_descendants(struct launch *launch, int number, pid_t spared)
{
    launch_has_ended(launch);
    OWNED_VECTOR process_list descendants = list_descendants(launch);
    vector_each (process, &descendants) {
        if (number && getpgid(process->pid) != spared)
            signal_process(process, number);
        if (number && process->state == 'T')
            signal_process(process, SIGCONT);
    }
    return descendants.count;
}

void launch_signal_group(struct launch *launch, int number)
{
    OWNED_VECTOR process_list descendants = list_descendants(launch);
    vector_each (process, &descendants)
        if (process->pid != launch->pid && getpgid(process->pid) == getpgrp())
            signal_process(process, number);
}

static void repeat_until_gone(struct launch *launch, int number, uint64_t patience_ns)
{
    uint64_t deadline = monotonic_ns() + patience_ns;
    while (signal_descendants(launch, number, -1) && monotonic_ns() < deadline)
        poll(&(struct pollfd){launch->child_signals, POLLIN}, 1, RECHECK_MS);
}

void launch_end(struct launch *launch, struct stop_request request)
{
    /* Many programs take a second Ctrl-C to mean that they should not clean up. */
    signal_descendants(launch, request.signal ? request.signal : SIGTERM,
                       request.from_terminal ? getpgrp() : -1);
    repeat_until_gone(launch, 0, GRACE_NS);
    repeat_until_gone(launch, SIGKILL, KILL_WAIT_NS);
}

struct sweep {
    const struct launch *launch;
    int number;
    bool has_found;
};

static void signal_if_descendant(void *context, int32_t pid)
{
    struct sweep *sweep = context;
    struct proc_status process;
    if (!proc_read_status(pid, pid, &process) ||
        (process.state == 'Z' && process.thread_count == 1))
        return;
    struct proc_status ancestor = process;
    while (ancestor.parent_pid != getpid())
        if (!proc_read_status(ancestor.parent_pid, ancestor.parent_pid, &ancestor))
            return;
    if (map_get(&sweep->launch->strangers, ancestor.pid))
        return;
    sweep->has_found = true;
    signal_process(&process, sweep->number);
}

/* As launch_end(), but with no list of processes, and so more slowly. */
static void end_without_memory(void *launch)
{
    uint64_t start_ns = monotonic_ns();
    if (((struct launch *)launch)->gate >= 0)
        return; /* It has not begun, and ends when the gate closes. */
    for (int number = SIGTERM; monotonic_ns() - start_ns < GRACE_NS + KILL_WAIT_NS;) {
        struct sweep sweep = {.launch = launch, .number = number};
        proc_each_id("/proc", signal_if_descendant, &sweep);
        if (!sweep.has_found)
            return;
        poll(NULL, 0, RECHECK_MS);
        number = monotonic_ns() - start_ns < GRACE_NS ? 0 : SIGKILL;
    }
}

void launch_destroy(struct launch *launch)
{
    if (!launch)
        return;
    if (launch->pid > 0 && launch->gate >= 0) {
        kill(launch->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0));
    } else if (launch->pid > 0 && !launch_has_ended(launch)) {
        launch_end(launch, (struct stop_request){0});
    }
    exit_hook_remove(&launch->exit_hook);
    fd_cleanup(&launch->gate);
    fd_cleanup(&launch->child_signals);
    map_deinit(&launch->strangers);
    free(launch->name);
    free(launch);
}

char *launch_find_program(const char *command)
{
    if (strchr(command, '/'))
        return string_copy(command);
    OWNED_MEMORY char *search = string_copy(getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin");
    for (char *rest = search, *directory; (directory = strsep(&rest, ":"));) {
        OWNED_MEMORY char *path = string_format("%s/%s", *directory ? directory : ".", command);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return MOVE(path);
    }
    return NULL;
}
