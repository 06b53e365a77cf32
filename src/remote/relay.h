/* The host's side of a job: it stands in for the command that runs on the target. */
#pragma once

#include "remote/connection.h"
#include "remote/remote_job.h"

struct relay_settings {
    const struct remote_job *job;
    const struct connection_hooks *hooks;
    bool has_command; /* which is to get the signals that Sonde leaves to it */
    int input_fd;     /* for the command to read, or -1 */
    int output_fd;    /* where its standard output goes */
    /* Shown in place of the job's result_name, if there is one. `ready` may change it. */
    const char *const *result_name;
    void *context;
    struct error *(*result)(void *context, struct span bytes);
    struct error *(*ready)(void *context);
    void (*take_snapshot)(void *context); /* on SIGUSR2; NULL if that is the command's */
    struct buffer *commands; /* for the recorder's --control; the callbacks add to it */
    int (*read_control)(void *context, bool is_readable); /* returns what to poll; may be NULL */
    void (*acknowledge)(void *context);                   /* the oldest command is carried out */
    void (*show_progress)(void *context);  /* a few times a second at least; may be NULL */
    void (*clear_progress)(void *context); /* before the target's output is written */
};

/**
 * Have the agent run a job, and wait for all of its output. A stop signal is passed on. A further
 * one, two seconds or more later, gives up the wait.
 */
MUST_CHECK struct error *relay_run(struct connection *connection,
                                   const struct relay_settings *settings, int *status);
