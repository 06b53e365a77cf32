#include "remote/prepare.h"

#include "base/file.h"
#include "remote/android_tools.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define HARDEN_PROPERTY "security.perf_harden"
#define MLOCK_PROPERTY "debug.perf_event_mlock_kb"
#define MLOCK_PATH "/proc/sys/kernel/perf_event_mlock_kb"

enum { PARANOID, KPTR_RESTRICT, SYSCTL_COUNT };
enum {
    RELAXED_MLOCK_KB = 32 << 10
}; /* for each CPU: a limit, of which rings take what they need */
enum { INIT_RECHECK_MS = 20, INIT_RECHECKS = 50 };

static const struct {
    const char *path, *relaxed;
} sysctls[SYSCTL_COUNT] = {
    [PARANOID] = {.path = "/proc/sys/kernel/perf_event_paranoid", .relaxed = "-1"},
    [KPTR_RESTRICT] = {.path = "/proc/sys/kernel/kptr_restrict", .relaxed = "0"}};

struct preparation {
    char *before[SYSCTL_COUNT]; /* NULL for one that is absent, unreadable or already relaxed */
    char *harden;               /* NULL unless this is Android */
    char *mlock;                /* NULL unless the limit must be raised by the property */
    pid_t guard;
    int guard_pipe;
};

/* Android's init answers a property a moment later, by writing sysctls. */
static bool wait_for_init(const char *path, int64_t threshold, bool is_reached_after)
{
    for (int i = 0; i < INIT_RECHECKS; i++) {
        if ((file_read_number(path, 0) >= threshold) == is_reached_after)
            return true;
        poll(NULL, 0, INIT_RECHECK_MS);
    }
    return false;
}

/* Newer ones leave perf_event_paranoid as it is. */
static bool write_harden(const char *value, bool is_paranoid_after)
{
    if (!android_set_property(HARDEN_PROPERTY, value))
        return false;
    wait_for_init(sysctls[PARANOID].path, 3, is_paranoid_after);
    return true;
}

/* init looks at this property only when the other is set to 0, even if it was 0. */
static bool write_mlock(const char *value, bool is_raised_after)
{
    return android_set_property(MLOCK_PROPERTY, value) &&
           android_set_property(HARDEN_PROPERTY, "0") &&
           wait_for_init(MLOCK_PATH, RELAXED_MLOCK_KB, is_raised_after);
}

static bool write_sysctl(size_t index, const char *value)
{
    OWNED_FD int fd = open(sysctls[index].path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, (struct span){(const uint8_t *)value, strlen(value)});
}

static bool is_hardened(const struct preparation *preparation)
{
    return preparation->harden && strcmp(preparation->harden, "0") != 0;
}

static void restore(const struct preparation *preparation)
{
    const char *paranoid = preparation->before[PARANOID];
    if (preparation->mlock)
        write_mlock(preparation->mlock, false);
    if (is_hardened(preparation))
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
    if (is_hardened(preparation) && !write_harden("0", false))
        return error_new("cannot set " HARDEN_PROPERTY);
    OWNED_MEMORY char *mlock_kb = string_format("%d", RELAXED_MLOCK_KB);
    if (preparation->mlock && !write_mlock(mlock_kb, true))
        say("--prepare: perf_event_mlock_kb stays as it is, so rings may be small");
    bool is_android = preparation->harden || access("/system/bin/getprop", F_OK) == 0;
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
    OWNED_MEMORY char *harden = android_property(HARDEN_PROPERTY);
    if (harden && *harden)
        preparation->harden = MOVE(harden);
    /* At level -1 the kernel applies no limit. */
    if (preparation->harden && preparation->before[PARANOID] &&
        file_read_number(MLOCK_PATH, 0) < RELAXED_MLOCK_KB)
        preparation->mlock = android_property(MLOCK_PROPERTY);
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
    free(preparation->harden);
    free(preparation->mlock);
    free(preparation);
}
