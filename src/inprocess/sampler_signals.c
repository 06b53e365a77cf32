#include "inprocess/sampler_signals.h"

#include "inprocess/interpose.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <pthread.h>

/* What the program believes the signal's action to be. */
static struct sigaction program_action;
static sampler_handler *take_sample;

DEFINE_NEXT(sigaction)
DEFINE_NEXT(signal)
DEFINE_NEXT(sigprocmask)
DEFINE_NEXT(pthread_sigmask)

static void pass_to_program(int number, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = program_action;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return;
    if (action.sa_flags & SA_RESETHAND)
        program_action.sa_handler = SIG_DFL;
    sigset_t blocked = action.sa_mask;
    for (int other = 1; other < NSIG; other++)
        if (other == number || sigismember(&context->uc_sigmask, other) == 1)
            sigaddset(&blocked, other);
    next_pthread_sigmask()(SIG_SETMASK, &blocked, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static void handle_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    if (sonde_thread_timer_sent(info))
        take_sample(info, context);
    else
        pass_to_program(number, info, context);
    errno = saved_errno;
}

void sampler_claim_signal(sampler_handler *handler)
{
    take_sample = handler;
    struct sigaction ours = {.sa_sigaction = handle_signal,
                             .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* No other handler may jump out of ours while it holds a slot. */
    sigfillset(&ours.sa_mask);
    next_sigaction()(DEFAULT_SAMPLING_SIGNAL, &ours, &program_action);
}

void sampler_unblock_signal(void)
{
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, DEFAULT_SAMPLING_SIGNAL);
    next_pthread_sigmask()(SIG_UNBLOCK, &ours, NULL);
}

/* Many programs block every signal in their worker threads. */
static const sigset_t *without_ours(int how, const sigset_t *set, sigset_t *copy)
{
    if (!set || how == SIG_UNBLOCK || sigismember(set, DEFAULT_SAMPLING_SIGNAL) != 1 ||
        !sampler_is_active())
        return set;
    *copy = *set;
    sigdelset(copy, DEFAULT_SAMPLING_SIGNAL);
    return copy;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *former)
{
    sigset_t copy;
    return next_sigprocmask()(how, without_ours(how, set, &copy), former);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *former)
{
    sigset_t copy;
    return next_pthread_sigmask()(how, without_ours(how, set, &copy), former);
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *former)
{
    if (number != DEFAULT_SAMPLING_SIGNAL || !sampler_is_active())
        return next_sigaction()(number, action, former);
    struct sigaction replaced = program_action;
    if (action)
        program_action = *action;
    if (former)
        *former = replaced;
    return 0;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    if (number != DEFAULT_SAMPLING_SIGNAL || !sampler_is_active())
        return next_signal()(number, handler);
    sighandler_t former = program_action.sa_handler;
    program_action = (struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART};
    return former;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
