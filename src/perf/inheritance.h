/*
 * Finds out which events a newborn thread inherited, which the kernel does not say. A thread's
 * events are opened between two markers, which report each context switch of whoever has a copy. A
 * newborn inherits what was open at its birth, so its first run shows how far the opening had got.
 */
#pragma once

#include "base/error.h"

enum marker { MARKER_BEFORE, MARKER_AFTER };

enum inheritance_share {
    INHERITED_NOTHING,
    INHERITED_PART,
    INHERITED_ALL,
    INHERITED_UNKNOWN, /* reports were lost */
};

struct inheritance;

MUST_CHECK struct error *inheritance_create(struct inheritance **out);
void inheritance_destroy(struct inheritance *inheritance);
DEFINE_OWNED(inheritance)

/** The error has the errno. */
MUST_CHECK struct error *inheritance_open_marker(struct inheritance *inheritance, int32_t tid,
                                                 enum marker marker);
/** Remove a thread's markers, when its events are closed. Its descendants then have nothing. */
void inheritance_unmark(struct inheritance *inheritance, int32_t tid);
/** Take in the reports so far. Call it often. */
void inheritance_listen(struct inheritance *inheritance);
/** For a thread that ran before the last listening. @p origin is the marked thread behind it. */
enum inheritance_share inheritance_of(const struct inheritance *inheritance, int32_t tid,
                                      int32_t *origin);
