/* Reads folded stacks: lines of "root;callee;leaf COUNT". */
#pragma once

#include "profile/profile.h"

/** Whether most of the first lines are stacks, and not just words with a number after them. */
bool folded_text_recognise(struct span bytes);
/** Lines that are no stacks are skipped, and a note says so. */
MUST_CHECK struct error *folded_text_read(struct span bytes, const char *path,
                                          struct profile *profile, const struct sink *sink);
