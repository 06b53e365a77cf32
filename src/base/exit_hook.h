/* What must be undone if the process exits for lack of memory, when no scope is left in order. */
#pragma once

#include <sys/types.h>

struct exit_hook {
    void (*run)(void *context); /* on any thread; it must not allocate */
    void *context;
    pid_t owner;
    struct exit_hook *next;
};

/** @p hook must stay in place until it is removed. A forked child does not run it. */
void exit_hook_add(struct exit_hook *hook, void (*run)(void *), void *context);
/** A hook that was never added is ignored. */
void exit_hook_remove(struct exit_hook *hook);
/** Run the hooks, the newest first. The caller must exit: any later call here blocks for good. */
void exit_hooks_run(void);
