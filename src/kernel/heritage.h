/*
 * Finds out which events a newborn thread inherited, which the kernel does not say. A thread's
 * events are opened between two markers, which report each context switch of whoever has a copy. A
 * newborn inherits what was open at its birth, so its first run shows how far the opening had got.
 */
#pragma once

#include "base/error.h"

enum marker { MARKER_BEFORE, MARKER_AFTER };

enum heritage_share {
    INHERITED_NOTHING,
    INHERITED_PART,
    INHERITED_ALL,
    INHERITED_UNKNOWN, /* reports were lost */
};

struct heritage;

MUST_CHECK struct error *heritage_create(struct heritage **out);
void heritage_destroy(struct heritage *heritage);
DEFINE_OWNED(heritage)

/** The error has the errno. */
MUST_CHECK struct error *heritage_mark(struct heritage *heritage, int32_t tid, enum marker marker);
/** Remove a thread's markers, when its events are closed. Its heirs then have nothing. */
void heritage_unmark(struct heritage *heritage, int32_t tid);
/** Take in the reports so far. Call it often. */
void heritage_listen(struct heritage *heritage);
/** For a thread that ran before the last listening. @p origin is the marked thread behind it. */
enum heritage_share heritage_of(const struct heritage *heritage, int32_t tid, int32_t *origin);
