/* What the readers of dumps and of recordings share. */
#pragma once

#include "binary/store.h"
#include "reach/coverage.h"

struct reach_inputs {
    struct coverage *coverage;
    struct binary_store *store; /* to find a recording's binaries that have no build id */
    const char *symfs;
    /** Told of what had to be left out: a file in a directory, or the rest of a recording. */
    void (*warn)(const struct error *error);
};
