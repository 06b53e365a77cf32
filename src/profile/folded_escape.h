/*
 * A line of folded stacks often begins with a thread's name, which can be any text. A backslash
 * goes before one that a reader would otherwise take for a comment or a marker, or would trim or
 * split. Within such a name, a semicolon is \x3b, and a backslash before an x is \x5c.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/** What stands for a thread without a name. */
#define FOLDED_NO_NAME "[unknown]"

/** Append @p first_frame, with escapes if it needs them. */
void folded_put_escaped(struct buffer *out, struct span first_frame);
/** Append what an escaped @p first_frame stands for. False if it is not escaped. */
bool folded_put_unescaped(struct buffer *out, struct span first_frame);
