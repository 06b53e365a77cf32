/* Dumps, recordings and directories of them, read into one coverage. */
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

/** Read a file, or every dump and recording below a directory. */
MUST_CHECK struct error *reach_inputs_add(const struct reach_inputs *inputs, const char *path);
