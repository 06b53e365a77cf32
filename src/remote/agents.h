/* The agents as files: on the host by architecture, and on a target by content. */
#pragma once

#include "base/file.h"

#define AGENT_FILE_PREFIX "sonde-"

enum { AGENT_DIGEST_SIZE = 33 };

struct agent_file {
    struct mapped_file file;
    char digest[AGENT_DIGEST_SIZE];
};

/** The agent for a target whose `uname -m` is @p machine. */
MUST_CHECK struct error *agent_file_find(struct agent_file *agent, const char *machine);
/** This very program. */
MUST_CHECK struct error *agent_file_own(struct agent_file *agent);
void agent_file_deinit(struct agent_file *agent);
/** In an uploaded agent: remove all but the latest few of the other builds beside it. */
void agents_prune(void);
