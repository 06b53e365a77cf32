/*
 * A directory that outside paths are written into. No write follows a symbolic link or goes through
 * an existing file, and each is whole or not at all.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct sandbox {
    char *root; /* absolute */
    int fd;
};

/** Make @p directory and its parents, where they are missing. */
MUST_CHECK struct error *sandbox_init(struct sandbox *sandbox, const char *directory);
void sandbox_deinit(struct sandbox *sandbox);

/** Refuse a path that is not absolute, or has `..` in it. The functions below do so too. */
MUST_CHECK struct error *sandbox_check_path(const char *path);
/**
 * Make or replace the file at @p path with what @p fill writes to a descriptor. With
 * @p keeps_backup, the file that is there becomes a numbered backup.
 */
MUST_CHECK struct error *sandbox_write(const struct sandbox *sandbox, const char *path, mode_t mode,
                                       bool keeps_backup,
                                       struct error *(*fill)(void *context, int fd), void *context);
MUST_CHECK struct error *sandbox_link(const struct sandbox *sandbox, const char *path,
                                      const char *target, bool keeps_backup);
