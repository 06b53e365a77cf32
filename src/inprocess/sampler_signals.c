#include "inprocess/sampler_signals.h"

#include "inprocess/guard.h"
#include "inprocess/guard_altstack.h"
#include "inprocess/guard_own_stack.h"
#include "inprocess/interpose.h"
#include "inprocess/sampler_handlers.h"
#include "inprocess/sampler_mask.h"
#include "inprocess/sampler_timers.h"
#include "inprocess/sampler_writer.h"
#include "inprocess/thread_timer.h"

#include <errno.h>

static const struct sigaction ignoring = {.sa_handler = SIG_IGN};

/* What the program believes the signal's action to be. */
static struct sigaction program_action;
static sampler_handler *take_sample;
static atomic_bool is_claimed, has_altstack;
static atomic_int running_handlers;

DEFINE_NEXT(sigaction)
DEFINE_NEXT(signal)
DEFINE_NEXT(__sysv_signal)

static void pass_to_program(int number, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = program_action;
    if (!action_has_handler(&action))
        return;
    if (action.sa_flags & SA_RESETHAND)
        program_action.sa_handler = SIG_DFL;
    sigset_t blocked = action.sa_mask;
    for (int other = 1; other < NSIG; other++)
        if (other == number || sigismember(&context->uc_sigmask, other) == 1)
            sigaddset(&blocked, other);
    sampler_mask_change(SIG_SETMASK, &blocked, NULL);
    uint64_t mask = sampler_mask_get();
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
    sampler_mask_set(mask);
}

static void handle_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    if (sonde_thread_timer_sent(info)) {
        running_handlers++;
        if (is_claimed)
            take_sample(info, context);
        running_handlers--;
    } else if (!sampler_mask_defer(info, context)) {
        pass_to_program(number, info, context);
    }
    errno = saved_errno;
}

/* The name is for sampler_roster.h. */
EXPORTED __attribute__((alias("handle_signal"))) void sonde_sampler_handler(int, siginfo_t *,
                                                                            void *);

/* The program's own handler is called from ours, and so decides on the stack. */
static int flags_beside(const struct sigaction *action)
{
    return sampling_action_flags(action) |
           (action_has_handler(action) ? 0 : own_stack_action_flag());
}

static void install_handler(void)
{
    struct sigaction ours = {.sa_sigaction = handle_signal,
                             .sa_flags = flags_beside(&program_action)};
    /* No other handler may jump out of ours while it holds a slot. */
    sigfillset(&ours.sa_mask);
    next_sigaction()(DEFAULT_SAMPLING_SIGNAL, &ours, NULL);
}

void sampler_forget_handlers(void)
{
    running_handlers = 0;
}

void sampler_release_signal(void)
{
    is_claimed = false;
    sampler_writer_end_process();
    /* Ignoring a signal discards those that are pending. */
    next_sigaction()(DEFAULT_SAMPLING_SIGNAL, &ignoring, NULL);
    sampler_mask_apply();
    next_sigaction()(DEFAULT_SAMPLING_SIGNAL, &program_action, NULL);
}

void sampler_stop(void)
{
    if (!sampler_takes_signals())
        return;
    sampler_timers_stop();
    sampler_release_signal();
    /* The last pause is for handlers that are past the counter, and have yet to return. */
    for (bool is_last = false; !is_last;) {
        is_last = !running_handlers;
        syscall(SYS_nanosleep, (long[]){0, 1000000}, NULL);
    }
    struct sampler_message *message =
        sampler_joined_channel()->is_beside_perf ? sampler_claim(SAMPLER_STOPPED) : NULL;
    if (message)
        sampler_publish(message);
}

static void stop_because(enum unsampled_cause cause)
{
    if (sampler_takes_signals())
        sampler_count_unsampled(cause);
    sampler_stop();
}

/* Go makes its alternate stacks without libc. Any other may be too small, or long gone. */
static void check_altstack(void)
{
    if (has_altstack && (sampling_action_flags(&program_action) & SA_ONSTACK))
        stop_because(UNSAMPLED_ALTSTACK);
}

static int claimed_signal(void)
{
    return is_claimed ? DEFAULT_SAMPLING_SIGNAL : 0;
}

static void before_sandbox(void)
{
    stop_because(UNSAMPLED_SECCOMP);
}

static void before_small_stack(void)
{
    stop_because(UNSAMPLED_SMALL_STACK);
}

static void before_altstack(void)
{
    has_altstack = true;
    check_altstack();
    if (is_claimed)
        install_handler();
}

static void after_rename(void)
{
    if (sampler_has_joined())
        sampler_note_own_name();
}

static void leave_before_sandbox(void)
{
    if (!sampler_is_active())
        return;
    sampler_count_unsampled(UNSAMPLED_SECCOMP);
    sampler_writer_end_process();
    /* For other threads that are in the middle of a message. */
    syscall(SYS_nanosleep, (long[]){0, 5000000}, NULL);
}

void sampler_do_without_signal(void)
{
    static const struct guard_hooks hooks = {
        .signal = claimed_signal,
        .handlers = {
            [GUARD_BEFORE_SANDBOX] = leave_before_sandbox, [GUARD_AFTER_RENAME] = after_rename}};
    guard_set_hooks(&hooks);
}

void sampler_claim_signal(sampler_handler *handler)
{
    static const struct guard_hooks hooks = {
        .signal = claimed_signal,
        .handlers = {[GUARD_BEFORE_SANDBOX] = before_sandbox,
                     [GUARD_BEFORE_SIGNALFD] = sampler_mask_pause_if_blocked,
                     [GUARD_BEFORE_ALTSTACK] = before_altstack,
                     [GUARD_BEFORE_SMALL_STACK] = before_small_stack,
                     [GUARD_AFTER_RENAME] = after_rename},
        .watch_handler = sampler_watch_handler,
        .original_handler = sampler_original_handler};
    guard_set_hooks(&hooks);
    own_stack_begin_thread();
    take_sample = handler;
    next_sigaction()(DEFAULT_SAMPLING_SIGNAL, NULL, &program_action);
    is_claimed = true;
    install_handler();
}

struct sampler_handover sampler_begin_handover(void)
{
    struct sampler_handover handover = {.is_blocked = is_claimed && sampler_mask_apply()};
    struct sigaction present;
    /* A child of vfork() may have set an action of its own. */
    if (is_claimed && program_action.sa_handler == SIG_IGN &&
        next_sigaction()(DEFAULT_SAMPLING_SIGNAL, NULL, &present) == 0 &&
        present.sa_sigaction == handle_signal)
        handover.is_ignored = next_sigaction()(DEFAULT_SAMPLING_SIGNAL, &ignoring, NULL) == 0;
    return handover;
}

void sampler_end_handover(const struct sampler_handover *handover)
{
    int saved_errno = errno;
    if (handover->is_ignored && is_claimed)
        install_handler();
    if (handover->is_blocked)
        sampler_mask_unblock();
    errno = saved_errno;
}

static struct sigaction replace_action(struct sigaction action)
{
    struct sigaction former = program_action;
    program_action = action;
    check_altstack();
    if (is_claimed && flags_beside(&action) != flags_beside(&former))
        install_handler();
    return former;
}

INTERPOSE(int, sigaction, int number, const struct sigaction *action, struct sigaction *former)
{
    if (number != DEFAULT_SAMPLING_SIGNAL || !sampler_takes_signals())
        return guard_sigaction(number, action, former);
    struct sigaction replaced = action ? replace_action(*action) : program_action;
    if (former)
        *former = replaced;
    return 0;
}

INTERPOSE(sighandler_t, signal, int number, sighandler_t handler)
{
    if (number != DEFAULT_SAMPLING_SIGNAL || !sampler_takes_signals())
        return guard_original_handler(next_signal()(number, handler));
    return replace_action((struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART})
        .sa_handler;
}

INTERPOSE(sighandler_t, __sysv_signal, int number, sighandler_t handler)
{
    if (number != DEFAULT_SAMPLING_SIGNAL || !sampler_takes_signals())
        return guard_original_handler(next___sysv_signal()(number, handler));
    return replace_action((struct sigaction){.sa_handler = handler, .sa_flags = SA_RESETHAND})
        .sa_handler;
}
