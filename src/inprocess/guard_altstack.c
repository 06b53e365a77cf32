#include "inprocess/guard_altstack.h"

#include "inprocess/guard.h"
#include "inprocess/interpose.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* With AMX, the kernel's frame for each signal takes 11 KB. */
enum { MIN_SHARED_STACK_BYTES = 64 << 10 };

static atomic_bool has_small_stack, has_blocking_handler;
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
    bool blocks = action && blocks_samples(action);
    if (added) {
        copy = *action;
        sigaddset(&copy.sa_mask, added);
    }
    int result = next_sigaction()(number, added ? &copy : action, former);
    if (result < 0)
        return result;
    if (former && added_signals[number])
        sigdelset(&former->sa_mask, added_signals[number]);
    if (action)
        added_signals[number] = added;
    if (added || blocks)
        has_blocking_handler = true;
    return result;
}

bool guard_has_blocking_handler(void)
{
    return has_blocking_handler;
}

static void guard_present_handlers(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (number != guard_signal() && next_sigaction()(number, NULL, &action) == 0 &&
            signal_to_add(&action))
            guard_sigaction(number, &action, NULL);
}

INTERPOSE(int, sigaltstack, const stack_t *stack, stack_t *former)
{
    if (guard_signal() && stack && !(stack->ss_flags & SS_DISABLE)) {
        int saved_errno = errno;
        if (stack->ss_size < MIN_SHARED_STACK_BYTES && !atomic_exchange(&has_small_stack, true))
            guard_present_handlers();
        guard_notify(GUARD_BEFORE_ALTSTACK);
        errno = saved_errno;
    }
    return next_sigaltstack()(stack, former);
}
