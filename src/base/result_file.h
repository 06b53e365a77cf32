/*
 * A file that a command writes, other than a recording. It is written aside and then renamed, so a
 * failure leaves what was there. It never takes the place of what file_guard.h protects.
 */
#pragma once

#include "base/cursor.h"
#include "base/draft.h"
#include "base/output_path.h"

enum result_mode {
    RESULT_REPLACE,
    RESULT_APPEND = 1,    /* in place */
    RESULT_SUPERSEDE = 2, /* the caller has made sure that nothing is lost with the present file */
    RESULT_PRIVATE = 4,   /* may be added to another: only its owner can read it */
};

/** Zero is a closed one. It must stay in place. */
struct result_file {
    int fd;
    char *name; /* as it was given */
    enum result_mode mode;
    struct output_path path;
    struct draft_name draft;
    bool is_aside; /* it still needs its commit */
};

/** A device, a pipe or a descriptor's name is written as it is. A symbolic link stays. */
MUST_CHECK struct error *result_file_init(struct result_file *file, const char *name,
                                          enum result_mode mode);
/** Give it its name. It can be written further. A second call does nothing. */
MUST_CHECK struct error *result_file_commit(struct result_file *file);
/** Close it. If it was never committed it is removed. */
void result_file_deinit(struct result_file *file);

/** Take all access to a regular file from group and others. False with errno set on failure. */
bool fd_make_private(int fd);

/** All of the above, for content that is at hand. */
MUST_CHECK struct error *result_file_save(const char *name, enum result_mode mode,
                                          struct span content);
