/* Reads a recording. */
#pragma once

#include "profile/profile.h"

/** Finds the name that a recorder's hint leads to, or NULL. */
struct hint_follower {
    const char *(*follow)(void *context, const char *hint);
    void *context;
};

/** Whether @p bytes begin as a recording does, even if they end within its header. */
bool recording_recognise(struct span bytes);
/**
 * Add a recording to @p profile, which may hold others. All that precedes a cut or damage is read:
 * a cut sets the profile's `interrupted`, and damage its `damage` too.
 */
MUST_CHECK struct error *recording_read(const struct mapped_file *file, const char *path,
                                        struct profile *profile, const struct sink *sink);
/** The same, and @p follower is asked for the names of code that was described only afterwards. */
MUST_CHECK struct error *recording_read_following(const struct mapped_file *file, const char *path,
                                                  struct profile *profile, const struct sink *sink,
                                                  struct hint_follower follower);
/** The same for whole segments that are in memory. */
MUST_CHECK struct error *recording_read_bytes(struct span bytes, struct profile *profile,
                                              const struct sink *sink,
                                              struct hint_follower follower);
