/* A command of Sonde's for an agent to run. */
#pragma once

#include "base/buffer.h"
#include "os/signals.h"

/** In place of a command: `simpleperf record` on the app, with the words as its options. */
#define SIMPLEPERF_JOB "simpleperf"

/** It borrows its texts. One that does not apply is NULL or empty. */
struct remote_job {
    const char *command;
    const char *app;         /* a package whose processes are the target */
    const char *result_name; /* what messages call the file of -o, which goes home */
    const char *config_name; /* and the file of --config, */
    const char *config;      /* whose text this is */
    bool wants_readiness;
    bool takes_commands;              /* as through --control */
    struct inherited_signals signals; /* of the host's caller */
    VECTOR(const char *) words;       /* the other options and the operands */
};

void remote_job_encode(const struct remote_job *job, struct buffer *out);
/** False if @p bytes are not a job. No text of the result is NULL. */
bool remote_job_decode(struct remote_job *job, struct span bytes);
void remote_job_deinit(struct remote_job *job);

/** In a job's messages, call the file @p from by the name @p to. */
void remote_job_replace_name(struct buffer *text, const char *from, const char *to);
