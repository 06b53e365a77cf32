/* The names under which the functions of different builds meet. */
#pragma once

#include "report/call_paths.h"

/** Which modules, by file name, come in more than one build. Zero has seen no profile. */
struct diff_builds {
    struct strings texts;
    struct map build_by_file;
};

void diff_builds_add(struct diff_builds *builds, const struct profile *profile);
void diff_builds_deinit(struct diff_builds *builds);

/** Append the name of @p step without what a rebuild changes. It is safe for a terminal. */
void diff_put_name(struct diff_builds *builds, const struct call_paths *paths,
                   struct path_step step, struct buffer *out);
