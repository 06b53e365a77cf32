/* Whole files: read, mapped or written. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/** Append all of a file to @p out. It suits /proc and /sys, whose files have no size. */
MUST_CHECK struct error *file_read(const char *path, struct buffer *out);
/** The text of a small file without the white space at its end, or NULL. The caller frees it. */
char *file_read_text(const char *path_format, ...) PRINTF_LIKE(1);
/** The number in a file such as a sysctl, or @p otherwise. */
int64_t file_read_number(const char *path, int64_t otherwise);
/** Make a directory and those above it, as far as they are missing, and check that it is writable.
 */
MUST_CHECK struct error *directory_prepare(const char *path, unsigned mode);
/** Read @p size bytes, and fewer only at the end. Returns how many, or -1 with errno set. */
ssize_t fd_read_full(int fd, uint8_t *block, size_t size);
/** Write all of @p bytes. False with errno set on failure. */
bool fd_write_all(int fd, struct span bytes);

/**
 * A private view of a file. It needs no descriptor, and outlives the file's name. If the file
 * shrinks, the pages that it lost read as zeros. Zero is an empty file.
 */
struct mapped_file {
    struct span span;
};

/** Map @p size bytes of a regular file. False with errno set on failure. */
bool mapped_file_init(struct mapped_file *file, int fd, uint64_t size);
/** Map a file that the user named. `-` is standard input, and a pipe is read to its end. */
MUST_CHECK struct error *mapped_file_open(struct mapped_file *file, const char *path);
/** Give back the memory behind @p part of a mapped file. It is read again if it is used again. */
void mapped_file_release(const struct mapped_file *file, struct span part);
void mapped_file_deinit(struct mapped_file *file);
