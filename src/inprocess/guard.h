/*
 * The guard_*.c files stand in front of the calls with which a program makes sampling unsafe. Each
 * shared library links them, and gives its answers here.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

enum guard_event {
    GUARD_BEFORE_SANDBOX,  /* from the handler's return on, the library must make no system call */
    GUARD_BEFORE_SIGNALFD, /* one that takes the sampling signal */
    GUARD_BEFORE_ALTSTACK,
    GUARD_BEFORE_SMALL_STACK, /* a coroutine's, with no room for a signal */
    GUARD_AFTER_RENAME,       /* of the calling thread */
    GUARD_EVENT_COUNT
};

struct guard_hooks {
    /** The sampling signal, or 0 while the library has none. It makes no system call. */
    int (*signal)(void);
    void (*handlers[GUARD_EVENT_COUNT])(void); /* any may be NULL */
    /** Both or neither: for the program's handlers that block the sampling signal. */
    void (*watch_handler)(struct sigaction *action);
    sighandler_t (*original_handler)(sighandler_t handler);
};

/** They must last as long as the process. */
void guard_set_hooks(const struct guard_hooks *hooks);
int guard_signal(void);
void guard_watch_handler(struct sigaction *action);
/** What the program is to see of a handler that the kernel gave back. */
sighandler_t guard_original_handler(sighandler_t handler);
/** It leaves errno alone. */
void guard_notify(enum guard_event event);
/** Another library's constructor can enter a sandbox, or make a small stack, before ours has run.
 */
bool guard_has_seen_hazard(void);
