/*
 * The file that a recording goes to. An earlier one is untouched until the new one is sure to
 * start. Nothing is ever removed but the FILE.old of a finished recording of Sonde's.
 */
#pragma once

#include "base/buffer.h"
#include "base/draft.h"
#include "base/error.h"

/** It must stay in place until it is committed. */
struct output {
    int fd;
    char *path;   /* NULL for a stream. The commit changes it if another recorder has the name. */
    char *notice; /* after the commit: a file went where the user does not expect it; or NULL */

    struct buffer backlog; /* what a stream has had no room for */
    struct draft_name draft;
    bool has_peer;
    int peer_fd;   /* the file that had the name at first; later, the one that kept it */
    bool overlaps; /* with another recorder of this name */
};

/** `-` is standard output. A pipe, a device or a descriptor's name is written as it is. */
MUST_CHECK struct error *output_init(struct output *output, const char *path);
/**
 * Give the file its name. What had the name gets ".old" added. But where recorders overlap, the
 * first keeps the name, and the others add ".1", ".2" and so on.
 */
MUST_CHECK struct error *output_commit(struct output *output);
/** What a stream has no room for at @p deadline_ns is kept, and goes first the next time. */
MUST_CHECK struct error *output_write(struct output *output, struct span bytes,
                                      uint64_t deadline_ns);
/** Put a file with just @p bytes in the place of a committed one, in one step. */
MUST_CHECK struct error *output_replace(struct output *output, struct span bytes);
/** Write @p bytes to a new file beside it, named by the time. The caller frees @p path. */
MUST_CHECK struct error *output_save_dated(const struct output *output, struct span bytes,
                                           char **path);
/** Close it. If it was never committed it is removed. */
void output_deinit(struct output *output);

/** Replace %p, %h, %q{VARIABLE} and %% in a name that the user gave. The caller frees @p out. */
MUST_CHECK struct error *output_expand_name(const char *pattern, char **out);
