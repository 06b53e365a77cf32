/*
 * A line of folded stacks often begins with a thread's name, which can be any text. A backslash
 * goes before one that a reader would otherwise take for a comment or a marker, or would trim.
 */
#pragma once

#include "base/cursor.h"

bool folded_needs_escape(struct span first_frame);
bool folded_is_escaped(struct span first_frame);
