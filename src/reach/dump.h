/* Reach dumps to and from a coverage. docs/format.md has the layout. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "reach/coverage.h"

bool dump_has_magic(struct span bytes);
/** Add a dump to @p coverage. A damaged one adds nothing. */
MUST_CHECK struct error *dump_read(struct span bytes, struct coverage *coverage);
/** Encode every module, or with @p wanted those whose index is set in it. */
void dump_write(const struct coverage *coverage, const bool *wanted, struct buffer *out);
