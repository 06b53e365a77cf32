/* Sonde's own signals: those that ask it to stop, and those that are meant for its command. */
#pragma once

#include "base/error.h"

struct stop_request {
    int signal;         /* 0 for none */
    bool from_terminal; /* so the whole foreground process group has it */
};

/** What survives exec. Signal N is bit N - 1, as in /proc/PID/status. */
struct inherited_signals {
    uint64_t blocked, ignored;
};

/** First in main(): note what was inherited. A write beyond `ulimit -f` then merely fails. */
void signals_init(void);
struct inherited_signals signals_inherited(void);
bool signals_ignores(struct inherited_signals signals, int number);
/** Between fork and exec. */
void signals_restore(struct inherited_signals signals);

/**
 * From now on SIGINT, SIGTERM and SIGHUP (unless nohup ignores it) make @p fd readable, and a write
 * to a closed pipe merely fails. Call it before any thread is started.
 */
MUST_CHECK struct error *signals_watch(int *fd);
/** The next signal of a descriptor from here, without waiting. */
struct stop_request signals_take(int fd);
/** Whether a request to stop is waiting, or has been taken. */
bool signals_have_asked_to_stop(void);

/** From now on SIGUSR2 makes @p fd readable. Call it before any thread is started. */
MUST_CHECK struct error *signals_watch_for_snapshots(int *fd);

/** Outlive SIGQUIT, SIGUSR1 and the like, which a process group gets for the command's sake. */
void signals_leave_to_command(void);
/** For a command on another machine: those signals make @p fd readable. */
MUST_CHECK struct error *signals_watch_for_command(int *fd);
