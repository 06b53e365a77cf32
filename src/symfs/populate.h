/* Puts the best file for each wanted one into a tree that stands for the target's root. */
#pragma once

#include "remote/files.h"
#include "symfs/sandbox.h"
#include "symfs/search_index.h"

enum outcome { OUTCOME_PULLED, OUTCOME_LINKED, OUTCOME_COPIED, OUTCOME_KEPT, OUTCOME_MISSING };
enum { OUTCOME_COUNT = OUTCOME_MISSING + 1 };

struct populator {
    const struct sandbox *tree;
    struct search_index *index;
    struct connection *connection; /* NULL where the target is this machine */
    int signals;
    bool copies;
    /** @p detail is the source of a link or a copy, the reason why it is missing, or NULL. */
    void (*tell)(void *context, enum outcome outcome, const char *path, const char *detail);
    void *context;

    struct strings claimed_destinations;
};

/**
 * Fetch each file that has samples and is not yet handled. A file that cannot be had is told of.
 * An error means that nothing more can be done: the link is lost, the disk full, or a signal came.
 */
MUST_CHECK struct error *populate_binaries(struct populator *populator,
                                           struct wanted_files *wanted_files);
/** The same for the kernel's symbols. */
MUST_CHECK struct error *populate_kernel(struct populator *populator,
                                         const struct wanted_files *wanted_files);
void populator_deinit(struct populator *populator);
