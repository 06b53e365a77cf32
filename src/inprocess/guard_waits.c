/* Keeps the timers' signals from a program that waits for signals itself. */
#include "inprocess/guard.h"
#include "inprocess/interpose.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <sys/signalfd.h>

DEFINE_NEXT(sigwait)
DEFINE_NEXT(sigwaitinfo)
DEFINE_NEXT(sigtimedwait)
DEFINE_NEXT(signalfd)

static bool has_sampling_signal(const sigset_t *set)
{
    int number = guard_signal();
    return number && set && sigismember(set, number) == 1;
}

/* A waiting thread uses no CPU time, so a sample comes at once, and leaves the timeout whole. */
static int wait_past_samples(const sigset_t *set, siginfo_t *out, const void *timeout)
{
    siginfo_t info;
    int number;
    do
        number =
            timeout ? next_sigtimedwait()(set, &info, timeout) : next_sigwaitinfo()(set, &info);
    while (number > 0 && sonde_thread_timer_sent(&info));
    if (number > 0 && out)
        *out = info;
    return number;
}

INTERPOSE(int, sigtimedwait, const sigset_t *set, siginfo_t *info, const void *timeout)
{
    return wait_past_samples(set, info, timeout);
}

INTERPOSE(int, sigwaitinfo, const sigset_t *set, siginfo_t *info)
{
    return wait_past_samples(set, info, NULL);
}

INTERPOSE(int, sigwait, const sigset_t *set, int *out)
{
    if (!has_sampling_signal(set))
        return next_sigwait()(set, out);
    int number;
    while ((number = wait_past_samples(set, NULL, NULL)) < 0)
        if (errno != EINTR)
            return errno;
    *out = number;
    return 0;
}

INTERPOSE(int, signalfd, int fd, const sigset_t *set, int flags)
{
    if (has_sampling_signal(set))
        guard_notify(GUARD_BEFORE_SIGNALFD);
    return next_signalfd()(fd, set, flags);
}
