/* Reads any kind of profile, which is told by its content. */
#pragma once

#include "profile/names.h"

/**
 * Add the file at @p path, or standard input for `-`, to @p profile, and pass its samples to
 * @p sink. What can be read of a cut or damaged file is read, and the profile says so.
 */
MUST_CHECK struct error *input_read(const char *path, const struct name_settings *settings,
                                    struct profile *profile, const struct sink *sink);

/** A file as the reader of a foreign format gets it. */
struct input {
    struct mapped_file file;
    const char *name;         /* for messages */
    uint64_t written_wall_ns; /* when it was last written; 0 for a pipe */
};

/** Say why reading stopped at @p at, which is in the file. The first damage is the one kept. */
void input_report_damage(const struct input *input, struct profile *profile, const uint8_t *at,
                         const char *damage);
