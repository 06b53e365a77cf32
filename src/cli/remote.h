/* --remote: a command's words go to an agent, and only its files stay on this machine. */
#pragma once

#include "cli/readiness.h"

struct control_channel;
struct parsed_call;
struct targets;

/** What this machine sees to while a command runs on the target. Any of it may be zero. */
struct host_side {
    const char *output, *config_path;
    struct readiness readiness;
    struct targets *targets; /* which --app stands for */
    struct control_channel *control;
    bool is_quiet, appends, samples_heap, keeps_last;
    bool needs_no_target; /* the answer is the same on every machine */
};

bool remote_is_wanted(const struct parsed_call *parsed);
/** Check the call here, and run it on the target. */
MUST_CHECK struct error *remote_run(struct parsed_call *parsed);
