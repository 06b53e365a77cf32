#include "inprocess/guard.h"

#include <errno.h>
#include <stdatomic.h>

static const struct guard_hooks *_Atomic library;
static atomic_bool has_seen_hazard;

void guard_set_hooks(const struct guard_hooks *hooks)
{
    library = hooks;
}

int guard_signal(void)
{
    const struct guard_hooks *hooks = library;
    return hooks ? hooks->signal() : 0;
}

void guard_watch_handler(struct sigaction *action)
{
    const struct guard_hooks *hooks = library;
    if (hooks && hooks->watch_handler)
        hooks->watch_handler(action);
}

sighandler_t guard_original_handler(sighandler_t handler)
{
    const struct guard_hooks *hooks = library;
    return hooks && hooks->original_handler ? hooks->original_handler(handler) : handler;
}

void guard_notify(enum guard_event event)
{
    const struct guard_hooks *hooks = library;
    int saved_errno = errno;
    if (event == GUARD_BEFORE_SANDBOX || event == GUARD_BEFORE_SMALL_STACK)
        has_seen_hazard = true;
    if (hooks && hooks->handlers[event])
        hooks->handlers[event]();
    errno = saved_errno;
}

bool guard_has_seen_hazard(void)
{
    return has_seen_hazard;
}
