/*
 * Keeps as much of a large mapped file in memory as its records need, and no more. Mapping its
 * pages costs more than unwinding the stacks in them, so each is mapped once, and where other
 * threads unwind they do that too: one that lets go of a block maps one ahead of the reader.
 */
#pragma once

#include "base/file.h"
#include "perf/lease.h"

struct pager;

/** The caller's thread is the reader. @p file must outlive the pager. */
struct pager *pager_create(const struct mapped_file *file);
void pager_destroy(struct pager *pager);

/**
 * The reader has come to @p position. Under @p is_pressed, what it has passed is given back even
 * if it is held, and is mapped again when it is used.
 */
void pager_advance(struct pager *pager, const uint8_t *position, bool is_pressed);
/** Keep @p bytes of the file until pager_release(). */
void pager_hold(struct pager *pager, struct span bytes);
/** Any thread. */
void pager_release(struct pager *pager, struct span bytes);
/** Hold @p bytes until the lease is returned. */
struct lease *pager_lend(struct pager *pager, struct span bytes);
