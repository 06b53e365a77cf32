#include "inprocess/sampler_mask.h"

#include "inprocess/interpose.h"
#include "inprocess/sampler_timers.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <string.h>

#define BIT(number) (UINT64_C(1) << ((number)-1))
#define OURS BIT(DEFAULT_SAMPLING_SIGNAL)
/* The kernel drops the first two from a mask, and libc the others. */
#define UNBLOCKABLE (BIT(SIGKILL) | BIT(SIGSTOP) | BIT(32) | BIT(33) | BIT(34))

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    uint64_t wanted;
    bool is_paused, was_paused;
} thread;

DEFINE_NEXT(sigprocmask)
DEFINE_NEXT(pthread_sigmask)

static uint64_t bits_of(const sigset_t *set)
{
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

static sigset_t our_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, DEFAULT_SAMPLING_SIGNAL);
    return set;
}

void sampler_mask_change(int how, const sigset_t *set, sigset_t *former)
{
    next_pthread_sigmask()(how, set, former);
}

static uint64_t actual_mask(void)
{
    sigset_t set;
    sampler_mask_change(SIG_BLOCK, NULL, &set);
    return bits_of(&set);
}

/* siglongjmp(), a handler's return and Go unblock unseen. The other signals then give it away. */
static bool wants_blocked(uint64_t actual)
{
    return (thread.wanted & OURS) && !(thread.wanted & ~(actual | OURS | UNBLOCKABLE));
}

uint64_t sampler_mask_get(void)
{
    return thread.wanted;
}

void sampler_mask_set(uint64_t mask)
{
    thread.wanted = mask;
}

void sampler_mask_unblock(void)
{
    sigset_t ours = our_set();
    sampler_mask_change(SIG_UNBLOCK, &ours, NULL);
}

void sampler_mask_begin_thread(uint64_t inherited)
{
    uint64_t actual = actual_mask();
    thread.wanted = actual & OURS ? actual : inherited;
    thread.is_paused = false;
    if (actual & OURS)
        sampler_mask_unblock();
}

bool sampler_mask_apply(void)
{
    if (!(thread.wanted & OURS))
        return false;
    uint64_t actual = actual_mask();
    if ((actual & OURS) || !wants_blocked(actual))
        return false;
    sigset_t ours = our_set();
    sampler_mask_change(SIG_BLOCK, &ours, NULL);
    return true;
}

/* The kernel takes any si_code only from a thread that names itself, even for the whole process. */
static void send_again(const siginfo_t *info)
{
    if (info->si_code == SI_TKILL)
        syscall(SYS_rt_tgsigqueueinfo, getpid(), current_tid(), info->si_signo, info);
    else
        syscall(SYS_rt_sigqueueinfo, current_tid(), info->si_signo, info);
}

/* The signal is blocked. A sample may be pending behind it, which the program must not find. */
static void pause_thread(void)
{
    sampler_timer_set_running(false);
    if (!thread.was_paused)
        sampler_count_unsampled(UNSAMPLED_WAITS);
    thread.is_paused = thread.was_paused = true;
    uint64_t ours = OURS;
    siginfo_t info;
    if (syscall(SYS_rt_sigtimedwait, &ours, &info, (long[]){0, 0}, sizeof ours) > 0 &&
        !sonde_thread_timer_sent(&info))
        send_again(&info);
}

bool sampler_mask_defer(const siginfo_t *info, ucontext_t *context)
{
    /* With the signal in the context's mask, it was sigsuspend() or the like that let it in. */
    uint64_t actual = bits_of(&context->uc_sigmask);
    if ((actual & OURS) || !wants_blocked(actual) || !sampler_takes_signals())
        return false;
    pause_thread();
    sigaddset(&context->uc_sigmask, DEFAULT_SAMPLING_SIGNAL);
    send_again(info);
    return true;
}

void sampler_mask_pause_if_blocked(void)
{
    uint64_t actual = actual_mask();
    if (!(actual & OURS) || !sampler_takes_signals())
        return;
    thread.wanted = actual;
    pause_thread();
}

/* Many programs block every signal in their worker threads. */
static int change_mask(__typeof__(sigprocmask) *change, int how, const sigset_t *set,
                       sigset_t *former)
{
    bool is_valid = !set || how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK;
    uint64_t given = set ? bits_of(set) : 0;
    if (!is_valid || !((given | thread.wanted) & OURS) || !sampler_takes_signals())
        return change(how, set, former);
    uint64_t actual = actual_mask(), before = actual | (wants_blocked(actual) ? OURS : 0);
    sigset_t copy;
    if (set) {
        /* First, as a pending signal arrives before the call returns. */
        thread.wanted = how == SIG_SETMASK ? given
                        : how == SIG_BLOCK ? before | given
                                           : before & ~given;
        copy = *set;
        if (!(actual & OURS))
            sigdelset(&copy, DEFAULT_SAMPLING_SIGNAL);
    }
    int result = change(how, set ? &copy : NULL, former);
    if (result == 0 && former && (before & OURS))
        sigaddset(former, DEFAULT_SAMPLING_SIGNAL);
    if (thread.is_paused && !(thread.wanted & OURS)) {
        thread.is_paused = false;
        sampler_timer_set_running(true);
    }
    return result;
}

INTERPOSE(int, sigprocmask, int how, const sigset_t *set, sigset_t *former)
{
    return change_mask(next_sigprocmask(), how, set, former);
}

INTERPOSE(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *former)
{
    return change_mask(next_pthread_sigmask(), how, set, former);
}
