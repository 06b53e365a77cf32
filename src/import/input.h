/* Reads any kind of profile, which is told by its content. */
#pragma once

#include "profile/names.h"

/**
 * Add the file at @p path, or standard input for `-`, to @p profile, and pass its samples to
 * @p sink. What can be read of a cut or damaged file is read, and the profile says so.
 */
MUST_CHECK struct error *input_read(const char *path, const struct name_settings *settings,
                                    struct profile *profile, const struct sink *sink);
