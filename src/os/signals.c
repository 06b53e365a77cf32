#include "os/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

struct error *signals_watch(int *fd)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
        sigaddset(&watched, SIGHUP);

    /* Blocked rather than ignored, so that a launched command inherits nothing of this. */
    sigset_t blocked = watched;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    *fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    return *fd < 0 ? error_errno("cannot watch for signals") : NULL;
}

struct stop_request signals_take(int fd)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return (struct stop_request){0};
    return (struct stop_request){.signal = info.ssi_signo,
                                 .from_terminal =
                                     info.ssi_code == SI_KERNEL && info.ssi_signo == SIGINT};
}
