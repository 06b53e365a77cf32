#include "inprocess/guard_altstack.h"

#include "inprocess/guard.h"
#include "inprocess/guard_own_stack.h"
#include "inprocess/interpose.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* With AMX, the kernel's frame for each signal takes 11 KB. */
enum { MIN_SHARED_STACK_BYTES = 64 << 10 };

static atomic_bool has_small_stack;
static atomic_uchar added_signals[NSIG]; /* what was added to each action's mask, or 0 */

DEFINE_NEXT(sigaction)
DEFINE_NEXT(sigaltstack)

static int signal_to_add(const struct sigaction *action)
{
    int number = guard_signal();
    return number && has_small_stack && (action->sa_flags & SA_ONSTACK) &&
                   !sigismember(&action->sa_mask, number)
               ? number
               : 0;
}

static bool blocks_samples(const struct sigaction *action)
{
    int number = guard_signal();
    return number && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
           sigismember(&action->sa_mask, number);
}

int guard_sigaction(int number, const struct sigaction *action, struct sigaction *former)
{
    struct sigaction copy;
    int added = action ? signal_to_add(action) : 0;
    if (action)
        copy = *action;
    if (added)
        sigaddset(&copy.sa_mask, added);
    if (action && blocks_samples(&copy))
        guard_watch_handler(&copy);
    int result = next_sigaction()(number, action ? &copy : NULL, former);
    if (result < 0)
        return result;
    if (former)
        former->sa_handler = guard_original_handler(former->sa_handler);
    if (former && added_signals[number])
        sigdelset(&former->sa_mask, added_signals[number]);
    if (action)
        added_signals[number] = added;
    return result;
}

static void guard_present_handlers(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (number != guard_signal() && next_sigaction()(number, NULL, &action) == 0 &&
            signal_to_add(&action))
            guard_sigaction(number, &action, NULL);
}

int guard_sigaltstack(const stack_t *stack, stack_t *former)
{
    bool sets_one = stack && !(stack->ss_flags & SS_DISABLE);
    if (sets_one)
        own_stack_yield();
    if (sets_one && guard_signal()) {
        int saved_errno = errno;
        if (stack->ss_size < MIN_SHARED_STACK_BYTES && !atomic_exchange(&has_small_stack, true))
            guard_present_handlers();
        guard_notify(GUARD_BEFORE_ALTSTACK);
        errno = saved_errno;
    }
    int result = next_sigaltstack()(stack, former);
    if (result == 0 && former && own_stack_is(former))
        *former = (stack_t){.ss_flags = SS_DISABLE};
    return result;
}

INTERPOSE(int, sigaltstack, const stack_t *stack, stack_t *former)
{
    return guard_sigaltstack(stack, former);
}
