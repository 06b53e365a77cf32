/* The file that a recording goes to. An earlier one is untouched until the new one is sure to
 * start. */
#pragma once

#include "base/error.h"
#include "base/last_words.h"

struct output {
    int fd;
    char *path, *temporary_path;  /* the latter until it is committed; both NULL for a stream */
    struct last_words last_words; /* so it must stay in place until it is committed */
};

/** `-` is standard output. A pipe or a device is written as it is. */
MUST_CHECK struct error *output_init(struct output *output, const char *path);
/** Give the file its name. A recording that had the name gets ".old" added. */
MUST_CHECK struct error *output_commit(struct output *output);
/** Close it. If it was never committed it is removed. */
void output_deinit(struct output *output);
