/* Carries a flight recorder's snapshots through a stream, to files on the machine that reads it. */
#pragma once

#include "session/output.h"

/**
 * Make @p bytes the content of the output, and of a dated copy unless @p dated_path is NULL. The
 * caller frees that. It stays NULL for a stream, whose reader is to make the files.
 */
MUST_CHECK struct error *snapshot_write(struct output *output, struct span bytes,
                                        char **dated_path);
/** Take the first snapshot off the stream's @p pending bytes. False until all of it has come. */
bool snapshot_stream_next(struct span *pending, struct span *bytes, bool *is_dated);
