#include "os/fd_holder.h"

#include "os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { HELD_FD = 3 };

static void close_unless_kept(void *unused __attribute__((unused)), int32_t fd)
{
    if (fd > HELD_FD)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
}

/* Its user can trace it, so it keeps nothing of Sonde's: no memory, environment, file or terminal.
 */
static _Noreturn void become_holder(int fd, int lifeline, uid_t uid, gid_t gid)
{
    fd = fcntl(fd, F_DUPFD_CLOEXEC, HELD_FD + 1);
    for (int standard = 0; standard < HELD_FD; standard++)
        dup2(lifeline, standard);
    proc_each_id("/proc/self/fd", close_unless_kept, NULL);
    if (dup2(fd, HELD_FD) >= 0 && setsid() >= 0 && chdir("/") == 0 && setgroups(0, NULL) == 0 &&
        setgid(gid) == 0 && setuid(uid) == 0)
        execvpe("cat", (char *[]){"cat", NULL}, (char *[]){NULL});
    _exit(1);
}

struct error *fd_holder_start(struct fd_holder *holder, int fd, uid_t uid, gid_t gid)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("cannot start a process as user %u", uid);
    *holder = (struct fd_holder){
        .pid = fork(), .fd = HELD_FD, .uid = uid, .gid = gid, .lifeline = ends[0]};
    if (!holder->pid)
        become_holder(fd, ends[1], uid, gid);
    close(ends[1]);
    /* Its echo shows that the exec is over, before which its /proc is root's. */
    char byte = 0;
    if (send(holder->lifeline, &byte, 1, MSG_NOSIGNAL) == 1 &&
        TEMP_FAILURE_RETRY(read(holder->lifeline, &byte, 1)) == 1)
        return NULL;
    fd_holder_end(holder);
    return error_new("cannot run cat as user %u, to hand that user a descriptor", uid);
}

void fd_holder_end(struct fd_holder *holder)
{
    /* Its user can have stopped it, and a launch can have reaped it. */
    if (holder->pid > 0 && waitpid(holder->pid, NULL, WNOHANG) == 0 &&
        kill(holder->pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(holder->pid, NULL, 0));
    close(holder->lifeline);
}
