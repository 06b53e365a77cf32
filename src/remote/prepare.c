#include "remote/prepare.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define HARDEN_PROPERTY "security.perf_harden"

enum { PARANOID, KPTR_RESTRICT, SYSCTL_COUNT, MAX_PROPERTY_BYTES = 92 };
enum { INIT_RECHECK_MS = 20, INIT_RECHECKS = 50 };

static const struct {
    const char *path, *relaxed;
} sysctls[SYSCTL_COUNT] = {
    [PARANOID] = {.path = "/proc/sys/kernel/perf_event_paranoid", .relaxed = "-1"},
    [KPTR_RESTRICT] = {.path = "/proc/sys/kernel/kptr_restrict", .relaxed = "0"}};

struct preparation {
    char *before[SYSCTL_COUNT]; /* NULL for one that is absent, unreadable or already relaxed */
    char harden[MAX_PROPERTY_BYTES + 1]; /* empty unless this is Android and it must change */
    pid_t guard;
    int guard_pipe;
};

/* A static program cannot call Android's property library, so it runs the tools. */
static bool run_tool(char *const *argv, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int status, code = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !code && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && !status;
}

static void read_harden(char out[MAX_PROPERTY_BYTES + 1])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    if (run_tool((char *[]){"getprop", HARDEN_PROPERTY, NULL}, ends[1]) &&
        read(ends[0], out, MAX_PROPERTY_BYTES) > 0)
        out[strcspn(out, "\r\n")] = 0;
    if (strcmp(out, "0") == 0)
        *out = 0;
    close(ends[0]);
    close(ends[1]);
}

/* Android's init answers by setting perf_event_paranoid, a moment later. Newer ones leave it. */
static bool write_harden(const char *value, bool is_paranoid_after)
{
    if (!run_tool((char *[]){"setprop", HARDEN_PROPERTY, (char *)value, NULL}, STDERR_FILENO))
        return false;
    for (int i = 0; i < INIT_RECHECKS; i++) {
        if ((file_read_number(sysctls[PARANOID].path, 0) >= 3) == is_paranoid_after)
            break;
        poll(NULL, 0, INIT_RECHECK_MS);
    }
    return true;
}

static bool write_sysctl(size_t index, const char *value)
{
    OWNED_FD int fd = open(sysctls[index].path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, (struct span){(const uint8_t *)value, strlen(value)});
}

static void restore(const struct preparation *preparation)
{
    const char *paranoid = preparation->before[PARANOID];
    if (*preparation->harden)
        write_harden(preparation->harden, paranoid && strtol(paranoid, NULL, 10) >= 3);
    for (size_t i = 0; i < SYSCTL_COUNT; i++)
        if (preparation->before[i])
            write_sysctl(i, preparation->before[i]);
}

/* The pipe ends when the agent does, however that comes about. */
static _Noreturn void stand_guard(const struct preparation *preparation, int lifeline)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    char byte;
    TEMP_FAILURE_RETRY(read(lifeline, &byte, 1));
    restore(preparation);
    _exit(0);
}

static struct error *post_guard(struct preparation *preparation)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    OWNED_FD int lifeline = ends[0];
    preparation->guard_pipe = ends[1];
    preparation->guard = fork();
    if (!preparation->guard) {
        close(preparation->guard_pipe);
        stand_guard(preparation, lifeline);
    }
    return preparation->guard < 0 ? error_errno("cannot start a process") : NULL;
}

static struct error *relax(const struct preparation *preparation, void (*say)(const char *line))
{
    if (*preparation->harden && !write_harden("0", false))
        return error_new("cannot set " HARDEN_PROPERTY);
    bool is_android = *preparation->harden || access("/system/bin/getprop", F_OK) == 0;
    for (size_t i = 0; i < SYSCTL_COUNT; i++) {
        if (!preparation->before[i] || write_sysctl(i, sysctls[i].relaxed))
            continue;
        /* Android's shell user may set the property alone, which is enough to profile an app. */
        if (!is_android)
            return error_errno("%scannot write %s", geteuid() ? "it needs root or --sudo: " : "",
                               sysctls[i].path);
        if (i == KPTR_RESTRICT)
            say("--prepare: kptr_restrict stays as it is, so the kernel's names are hidden");
    }
    return NULL;
}

struct error *preparation_create(void (*say)(const char *line), struct preparation **out)
{
    OWNED(preparation) struct preparation *preparation = NEW(struct preparation);
    preparation->guard_pipe = -1;
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < SYSCTL_COUNT; i++) {
        OWNED_MEMORY char *value = file_read_text("%s", sysctls[i].path);
        if (value && strcmp(value, sysctls[i].relaxed) != 0)
            preparation->before[i] = MOVE(value);
    }
    read_harden(preparation->harden);
    TRY(error_wrap(post_guard(preparation), "--prepare"));
    TRY(error_wrap(relax(preparation, say), "--prepare"));
    *out = MOVE(preparation);
    return NULL;
}

void preparation_destroy(struct preparation *preparation)
{
    if (!preparation)
        return;
    fd_cleanup(&preparation->guard_pipe);
    int status;
    pid_t guard = preparation->guard;
    if (guard > 0 && (TEMP_FAILURE_RETRY(waitpid(guard, &status, 0)) != guard || status))
        restore(preparation);
    for (size_t i = 0; i < SYSCTL_COUNT; i++)
        free(preparation->before[i]);
    free(preparation);
}
