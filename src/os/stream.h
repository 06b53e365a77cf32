/* Writing to a pipe or a socket whose reader may stall, while Sonde can still be stopped. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#include <stdio.h>

/**
 * Write @p bytes, and leave there what still finds no room at @p deadline_ns. Once Sonde has been
 * asked to stop, it fails if the reader takes nothing for two seconds. @p name is for messages.
 */
MUST_CHECK struct error *stream_write_until(int fd, const char *name, struct span *bytes,
                                            uint64_t deadline_ns);
/** The same, without a deadline. */
MUST_CHECK struct error *stream_write(int fd, const char *name, struct span bytes);
/** Likewise, with failures left to ferror(). All later text for a reader that is given up is
 * dropped. */
void stream_print(FILE *out, const char *text);
/** Open for appending. A FIFO is awaited until it has a reader, or Sonde is asked to stop. */
MUST_CHECK struct error *stream_open(const char *path, int *fd);
