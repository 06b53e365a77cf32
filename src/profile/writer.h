/* Writes a growing profile, and the samples that refer to it, as a recording. */
#pragma once

#include "profile/profile.h"

struct writer;

/** Nothing is written before the first flush. @p fd and @p profile must outlive the writer. */
struct writer *writer_create(int fd, const struct profile *profile);
void writer_destroy(struct writer *writer);
DEFINE_OWNED(writer)

typedef struct error *writer_output(void *context, struct span bytes);
/** From now on hand the bytes to @p output, and leave the descriptor alone. */
void writer_set_output(struct writer *writer, writer_output *output, void *context);

/** What the sink is given waits in memory for the next flush. */
struct sink writer_sink(struct writer *writer);
/** Append all that is new. After a failure the file is valid up to its last whole chunk. */
MUST_CHECK struct error *writer_flush(struct writer *writer);
/** Call after a flush and profile_restart(): ids start again. */
void writer_begin_segment(struct writer *writer);
/** Flush, and mark a clean end. */
MUST_CHECK struct error *writer_finish(struct writer *writer);
uint64_t writer_bytes_written(const struct writer *writer);
/** Names for placeholders, as late_names_resolve() gives them. They go out with the next flush. */
void writer_add_late_names(struct writer *writer, struct span names);
