/*
 * libc's other ways to set an action call its own sigaction(), unseen. For the sampling signal,
 * these go through the functions that each library stands in front of.
 */
#include "inprocess/guard.h"
#include "inprocess/interpose.h"

#include <stdbool.h>
#include <stddef.h>

typedef sighandler_t handler_setter(int, sighandler_t);
typedef int signal_ignorer(int);
typedef int restart_setter(int, int);

DEFINE_NEXT_AS(bsd_signal, handler_setter)
DEFINE_NEXT_AS(sigset, handler_setter)
DEFINE_NEXT_AS(sigignore, signal_ignorer)
DEFINE_NEXT_AS(siginterrupt, restart_setter)

static bool is_ours(int number)
{
    return number && number == guard_signal();
}

INTERPOSE(sighandler_t, bsd_signal, int number, sighandler_t handler)
{
    return is_ours(number) ? signal(number, handler)
                           : guard_original_handler(next_bsd_signal()(number, handler));
}

INTERPOSE(int, sigignore, int number)
{
    return is_ours(number) ? sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL)
                           : next_sigignore()(number);
}

INTERPOSE(int, siginterrupt, int number, int interrupts)
{
    struct sigaction action;
    if (!is_ours(number) || sigaction(number, NULL, &action) < 0)
        return next_siginterrupt()(number, interrupts);
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return sigaction(number, &action, NULL);
}

INTERPOSE(sighandler_t, sigset, int number, sighandler_t handler)
{
    if (!is_ours(number))
        return guard_original_handler(next_sigset()(number, handler));
    bool holds = handler == SIG_HOLD;
    struct sigaction action = {.sa_handler = handler}, former;
    sigset_t only, mask;
    sigemptyset(&only);
    sigaddset(&only, number);
    if (sigaction(number, holds ? NULL : &action, &former) < 0 ||
        sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &only, &mask) < 0)
        return SIG_ERR;
    return sigismember(&mask, number) ? SIG_HOLD : former.sa_handler;
}

#ifdef __GLIBC__
DEFINE_NEXT(ssignal)
DEFINE_NEXT(sysv_signal)

INTERPOSE(sighandler_t, ssignal, int number, sighandler_t handler)
{
    return is_ours(number) ? signal(number, handler)
                           : guard_original_handler(next_ssignal()(number, handler));
}

INTERPOSE(sighandler_t, sysv_signal, int number, sighandler_t handler)
{
    return is_ours(number) ? __sysv_signal(number, handler)
                           : guard_original_handler(next_sysv_signal()(number, handler));
}
#endif
