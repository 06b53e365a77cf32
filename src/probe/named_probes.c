#include "probe/named_probes.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "perf/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define GROUP_PREFIX "sonde_"

/* The kernel may close the events of a killed Sonde well after its pipe. */
enum { SWEEP_PAUSE_US = 10 * 1000, MAX_SWEEP_PAUSES = 6000 };

struct named_probes {
    int tracefs_fd;
    int list_fd; /* uprobe_events, on which each Sonde that has names in it holds a shared lock */
    int sweeper_fd; /* its end tells the sweeper of Sonde's */
    char group[48];
    unsigned count;
};

/* The errno, or 0. */
static int remove_name(int list_fd, const char *group, unsigned number)
{
    char line[96];
    int length = snprintf(line, sizeof line, "-:%s/p%u\n", group, number);
    return write(list_fd, line, length) < 0 ? errno : 0;
}

/* Each byte stands for a name. */
static _Noreturn void sweep(const char *group, int list_fd, int pipe_fd)
{
    unsigned count = 0;
    while (read(pipe_fd, &(char){0}, 1) > 0)
        count++;
    for (int pauses = 0; count && pauses < MAX_SWEEP_PAUSES;) {
        if (remove_name(list_fd, group, count - 1) != EBUSY) {
            count--;
            continue;
        }
        usleep(SWEEP_PAUSE_US);
        pauses++;
    }
    _exit(0);
}

/* Whatever ends Sonde by its name, its group or its tree is to miss the sweeper. */
static _Noreturn void become_sweeper(const struct named_probes *probes, int pipe_fd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "uprobe-sweeper");
    int list_fd = fcntl(probes->list_fd, F_DUPFD, 2);
    if (setsid() < 0 || chdir("/") < 0 || dup2(pipe_fd, 0) < 0 || dup2(list_fd, 1) < 0)
        _exit(1);
    if (syscall(SYS_close_range, 2, ~0U, 0) < 0) /* Linux 5.9 */
        for (long fd = 2, limit = sysconf(_SC_OPEN_MAX); fd < limit; fd++)
            close((int)fd);
    pid_t pid = fork();
    if (pid)
        _exit(pid < 0);
    sweep(probes->group, 1, 0);
}

static struct error *start_sweeper(struct named_probes *probes)
{
    int ends[2], is_subreaper = 0, status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    OWNED_FD int sweeper_end = ends[0];
    probes->sweeper_fd = ends[1];
    /* Otherwise it would count as a descendant of the command. */
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t pid = fork();
    if (!pid)
        become_sweeper(probes, sweeper_end);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    prctl(PR_SET_CHILD_SUBREAPER, is_subreaper);
    return pid < 0 || status ? error_new("cannot start the process that removes the probes") : NULL;
}

static void remove_leftovers(const struct named_probes *probes)
{
    OWNED_MEMORY char *text = file_read_text("/proc/self/fd/%d", probes->list_fd);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!text_starts_with(line, "p:" GROUP_PREFIX))
            continue;
        line[0] = '-';
        fd_write_all(probes->list_fd, (struct span){(const uint8_t *)line, strcspn(line, " ")});
    }
}

struct error *named_probes_create(struct named_probes **out)
{
    OWNED(named_probes) struct named_probes *probes = NEW(struct named_probes);
    *probes = (struct named_probes){.tracefs_fd = -1, .list_fd = -1, .sweeper_fd = -1};
    snprintf(probes->group, sizeof probes->group, GROUP_PREFIX "%d_%" PRIx64, getpid(),
             monotonic_ns());
    TRY(tracefs_open(&probes->tracefs_fd));
    probes->list_fd = openat(probes->tracefs_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (probes->list_fd < 0)
        return error_errno("cannot write to uprobe_events in tracefs");
    if (flock(probes->list_fd, LOCK_EX | LOCK_NB) == 0)
        remove_leftovers(probes);
    TEMP_FAILURE_RETRY(flock(probes->list_fd, LOCK_SH));
    TRY(start_sweeper(probes));
    *out = MOVE(probes);
    return NULL;
}

void named_probes_destroy(struct named_probes *probes)
{
    if (!probes)
        return;
    while (probes->count)
        remove_name(probes->list_fd, probes->group, --probes->count);
    fd_cleanup(&probes->sweeper_fd);
    fd_cleanup(&probes->list_fd);
    fd_cleanup(&probes->tracefs_fd);
    free(probes);
}

struct error *named_probes_add(struct named_probes *probes, const char *path, uint64_t offset,
                               uint64_t semaphore, uint64_t *id)
{
    OWNED_MEMORY char *name = string_format("%s/p%u", probes->group, probes->count++);
    SCOPED(buffer) struct buffer line = {0};
    buffer_put_format(&line, "p:%s %s:%#" PRIx64, name, path, offset);
    if (semaphore)
        buffer_put_format(&line, "(%#" PRIx64 ")", semaphore);
    /* The sweeper hears of it first, by a byte. */
    if (write(probes->sweeper_fd, "", 1) < 0 || !fd_write_all(probes->list_fd, buffer_span(&line)))
        return error_errno("the kernel refuses the probe");
    *id = tracefs_read_id(probes->tracefs_fd, name);
    return *id ? NULL : error_new("tracefs does not show the probe");
}
