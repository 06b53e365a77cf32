/* Puts the best file for each need into a tree that stands for the target's root. */
#pragma once

#include "remote/files.h"
#include "symfs/sandbox.h"
#include "symfs/search_index.h"

enum outcome { OUTCOME_PULLED, OUTCOME_LINKED, OUTCOME_COPIED, OUTCOME_KEPT, OUTCOME_MISSING };
enum { OUTCOME_COUNT = OUTCOME_MISSING + 1 };

struct stock {
    const struct sandbox *tree;
    struct shelf *shelf;
    struct connection *connection; /* NULL where the target is this machine */
    int signals;
    bool copies;
    /** @p detail is the source of a link or a copy, the reason why it is missing, or NULL. */
    void (*tell)(void *context, enum outcome outcome, const char *path, const char *detail);
    void *context;

    struct strings taken_places;
};

/**
 * Settle each need that has samples and is not yet settled. A file that cannot be had is told of.
 * An error means that nothing more can be done: the link is lost, the disk full, or a signal came.
 */
MUST_CHECK struct error *stock_binaries(struct stock *stock, struct needs *needs);
/** The same for the kernel's symbols. */
MUST_CHECK struct error *stock_kernel(struct stock *stock, const struct needs *needs);
void stock_deinit(struct stock *stock);
