/* Where the name of an output leads. */
#pragma once

#include "base/error.h"

struct output_path {
    char *end;             /* the name that its symbolic links come to; it need not exist */
    bool is_stream;        /* a device, a pipe, or an open descriptor as /dev/stdout names one */
    bool has_foreign_link; /* another user's, to what is not theirs: it could lead anywhere */
};

MUST_CHECK struct error *output_path_init(struct output_path *out, const char *path);
void output_path_deinit(struct output_path *path);
