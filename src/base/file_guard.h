/* What no output may take the place of: a recording, a program, or a file that this process read.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#include <sys/stat.h>

enum file_kind { FILE_OTHER, FILE_RECORDING, FILE_PERF_RECORDING, FILE_REACH_DUMP, FILE_PROGRAM };

/** By how a file begins. */
enum file_kind file_kind_of(struct span head);
/** The same for an open regular file. */
enum file_kind file_kind_of_fd(int fd);

/** Remember an input for as long as the process lives. mapped_file_open() does. Any thread. */
void file_guard_add_input(const struct stat *status);
/** The same for the script or program that @p command names by a path. NULL is ignored. */
void file_guard_add_command(char *const *command);
/** Refuse @p path, whose file has @p status, if it is an input. */
MUST_CHECK struct error *file_guard_check_input(const char *path, const struct stat *status);
/** Refuse @p path if it leads to an input, or to a file of any kind but FILE_OTHER. */
MUST_CHECK struct error *file_guard_check(const char *path);
