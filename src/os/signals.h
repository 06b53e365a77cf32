/* The signals that ask Sonde to stop, as a descriptor to poll. */
#pragma once

#include "base/error.h"

struct stop_request {
    int signal;         /* 0 for none */
    bool from_terminal; /* so the whole foreground process group has it */
};

/**
 * From now on SIGINT, SIGTERM and SIGHUP (unless nohup ignores it) make @p fd readable, and a write
 * to a closed pipe merely fails. Call it before any thread is started.
 */
MUST_CHECK struct error *signals_watch(int *fd);
/** The next request, without waiting. */
struct stop_request signals_take(int fd);
