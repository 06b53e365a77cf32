/* Reads a recording. */
#pragma once

#include "profile/profile.h"

/** Whether @p bytes begin as a recording does, even if they end within its header. */
bool recording_recognise(struct span bytes);
/**
 * Add a recording to @p profile, which may hold others. All that precedes a cut or damage is read:
 * a cut sets the profile's `interrupted`, and damage its `damage` too.
 */
MUST_CHECK struct error *recording_read(const struct mapped_file *file, const char *path,
                                        struct profile *profile, const struct sink *sink);
