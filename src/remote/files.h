/* The files of a target, which is this machine or the far end of a connection. */
#pragma once

#include "base/build_id.h"
#include "remote/connection.h"

#define KALLSYMS_PATH "/proc/kallsyms"

/** What tells a file from others. Only binaries, archives and the kernel's symbols have this. */
struct file_facts {
    struct build_id build_id; /* for the kernel's symbols, the kernel's */
    uint64_t code_hash;       /* of an ELF file, or else 0 */
    uint64_t content_hash;
};

/**
 * A NULL @p connection is this machine. Where the link is lost after an error, it is the
 * connection that failed; otherwise the error says what is wrong with the file, without its name.
 */
MUST_CHECK struct error *files_describe(struct connection *connection, int signals,
                                        const char *path, struct file_facts *out);
MUST_CHECK struct error *files_fetch(struct connection *connection, int signals, const char *path,
                                     int fd);
/** The content hash of any regular file here, or 0. */
uint64_t files_content_hash(const char *path);
/** In the agent: answer a DESCRIBE or a FETCH. */
void files_serve(struct link *link, const struct message *request);
