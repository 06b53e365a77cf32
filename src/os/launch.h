/*
 * The command that Sonde runs. It shares Sonde's process group and terminal, and its orphans become
 * Sonde's children. There is one at a time, made on the main thread before any other thread.
 */
#pragma once

#include "os/signals.h"

struct launch_settings {
    char *const *argv;
    char *const *environment;                /* NAME=VALUE to add, ending in NULL; or NULL */
    int output_fd;                           /* its standard output, unless 0 */
    const struct inherited_signals *signals; /* or NULL, for those that Sonde inherited */
    bool outlives_sonde;                     /* if that is killed; otherwise it then gets SIGTERM */
};

struct launch;

/** Make the process. It waits before exec, so that events can be opened on it. */
MUST_CHECK struct error *launch_create(const struct launch_settings *settings, struct launch **out);
/** Let it call exec. The error's status is 127 if the command was not found, or else 126. */
MUST_CHECK struct error *launch_release(struct launch *launch);
int32_t launch_pid(const struct launch *launch);
/** Readable when launch_has_ended() is worth asking. */
int launch_fd(const struct launch *launch);
bool launch_has_ended(struct launch *launch);
/** As a shell gives it: 128 plus the number for a signal. */
int launch_status(const struct launch *launch);
/** End it and all its descendants: with the request's signal, then after two seconds with SIGKILL.
 */
void launch_end(struct launch *launch, struct stop_request request);
/** Signal what it has started, as far as that is in Sonde's process group. */
void launch_signal_group(struct launch *launch, int number);
/** A command that still runs is ended. */
void launch_destroy(struct launch *launch);
DEFINE_OWNED(launch)

/** Become the command. It returns only an error, as launch_release() has them. */
MUST_CHECK struct error *launch_in_place(char *const *argv);
/** The file that @p command names, by the search of PATH if it has no slash; or NULL. */
char *launch_find_program(const char *command);
/** Raise Sonde's soft limit on descriptors to the hard one. Commands keep the original. */
void launch_raise_own_descriptor_limit(void);
