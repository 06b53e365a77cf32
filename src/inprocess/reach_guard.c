/*
 * The shared library's answers to a program that makes sampling unsafe. It leaves signal masks as
 * they are, so a thread that blocks the sampling signal has one pending.
 */
#include "inprocess/guard.h"
#include "inprocess/guard_altstack.h"
#include "inprocess/guard_own_stack.h"
#include "inprocess/guard_threads.h"
#include "inprocess/interpose.h"
#include "inprocess/reach.h"
#include "sonde/reach.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

/* What _FORTIFY_SOURCE makes of ppoll(). */
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);

DEFINE_NEXT(sigaction)
DEFINE_NEXT(signal)
DEFINE_NEXT(__sysv_signal)
DEFINE_NEXT(sigpending)
DEFINE_NEXT(sigsuspend)
DEFINE_NEXT(ppoll)
DEFINE_NEXT(__ppoll_chk)
DEFINE_NEXT(pselect)
DEFINE_NEXT(epoll_pwait)

static _Atomic bool is_on_own_stacks;

static bool is_sampling(void)
{
    return guard_signal() && sonde_owns_process();
}

static void stop_because(const char *reason)
{
    if (!is_sampling())
        return;
    if (reason)
        dprintf(STDERR_FILENO, "sonde-reach: sampling ends: the program %s\n", reason);
    if (sonde_reach_stop() != 0)
        dprintf(STDERR_FILENO, "sonde-reach: %s\n", sonde_reach_error());
}

static void before_sandbox(void)
{
    stop_because("sandboxes itself with seccomp");
    sonde_stop_for_good();
}

static void before_signalfd(void)
{
    stop_because("reads the sampling signal from a signalfd");
}

static void before_altstack(void)
{
    struct sigaction action;
    if (!is_on_own_stacks || own_stack_action_flag() ||
        next_sigaction()(guard_signal(), NULL, &action) < 0 || !sonde_is_sampling_action(&action))
        return;
    action.sa_flags &= ~SA_ONSTACK;
    next_sigaction()(guard_signal(), &action, NULL);
}

static void before_small_stack(void)
{
    stop_because("makes a coroutine whose stack is too small for a signal");
}

__attribute__((constructor)) static void set_hooks(void)
{
    static const struct guard_hooks hooks = {
        .signal = sonde_sampling_signal,
        .handlers = {[GUARD_BEFORE_SANDBOX] = before_sandbox,
                     [GUARD_BEFORE_SIGNALFD] = before_signalfd,
                     [GUARD_BEFORE_ALTSTACK] = before_altstack,
                     [GUARD_BEFORE_SMALL_STACK] = before_small_stack}};
    guard_set_hooks(&hooks);
}

/* The library's own call comes here only if the program's calls of sigaltstack() are seen too. */
static int set_sampling_action(int number, struct sigaction action, struct sigaction *former)
{
    own_stack_begin_thread();
    is_on_own_stacks = !(action.sa_flags & SA_ONSTACK);
    action.sa_flags |= own_stack_action_flag();
    return next_sigaction()(number, &action, former);
}

static void begin_thread(uint64_t unused)
{
    (void)unused;
    own_stack_begin_thread();
}

INTERPOSE(int, pthread_create, pthread_t *out, const pthread_attr_t *attributes,
          void *(*run)(void *), void *argument)
{
    return guard_create_thread(out, attributes, run, argument,
                               guard_signal() ? guard_allocate_start(begin_thread, 0) : NULL);
}

INTERPOSE(int, sigaction, int number, const struct sigaction *action, struct sigaction *former)
{
    if (action && sonde_is_sampling_action(action))
        return set_sampling_action(number, *action, former);
    if (action && number == guard_signal())
        stop_because(NULL);
    return guard_sigaction(number, action, former);
}

INTERPOSE(sighandler_t, signal, int number, sighandler_t handler)
{
    if (number == guard_signal())
        stop_because(NULL);
    return next_signal()(number, handler);
}

INTERPOSE(sighandler_t, __sysv_signal, int number, sighandler_t handler)
{
    if (number == guard_signal())
        stop_because(NULL);
    return next___sysv_signal()(number, handler);
}

INTERPOSE(int, sigpending, sigset_t *set)
{
    int result = next_sigpending()(set), number = guard_signal();
    if (result == 0 && number)
        sigdelset(set, number);
    return result;
}

/* A wait that lets signals in would be ended at once by the pending sample. */
static const sigset_t *with_ours(const sigset_t *mask, sigset_t *copy)
{
    int number = guard_signal();
    if (!mask || !number)
        return mask;
    *copy = *mask;
    sigaddset(copy, number);
    return copy;
}

INTERPOSE(int, sigsuspend, const sigset_t *mask)
{
    sigset_t copy;
    return next_sigsuspend()(with_ours(mask, &copy));
}

INTERPOSE(int, ppoll, struct pollfd *fds, nfds_t count, const void *timeout, const sigset_t *mask)
{
    sigset_t copy;
    return next_ppoll()(fds, count, timeout, with_ours(mask, &copy));
}

INTERPOSE(int, __ppoll_chk, struct pollfd *fds, nfds_t count, const void *timeout,
          const sigset_t *mask, size_t size)
{
    sigset_t copy;
    return next___ppoll_chk()(fds, count, timeout, with_ours(mask, &copy), size);
}

INTERPOSE(int, pselect, int count, fd_set *in, fd_set *out, fd_set *urgent, const void *timeout,
          const sigset_t *mask)
{
    sigset_t copy;
    return next_pselect()(count, in, out, urgent, timeout, with_ours(mask, &copy));
}

INTERPOSE(int, epoll_pwait, int fd, struct epoll_event *events, int count, int timeout_ms,
          const sigset_t *mask)
{
    sigset_t copy;
    return next_epoll_pwait()(fd, events, count, timeout_ms, with_ours(mask, &copy));
}
