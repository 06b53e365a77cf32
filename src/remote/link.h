/*
 * Messages between the host and an agent, over the connection's one stream. Each is a type byte,
 * a 32-bit size and that many bytes. Both ends are of one version: the host brings its own agent.
 *
 * A thread sends a heartbeat however long its owner is busy, so that silence means a dead link.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#include <poll.h>

enum message_type {
    MESSAGE_HEARTBEAT,
    /* To the agent */
    MESSAGE_RUN,      /* a struct job */
    MESSAGE_STOP,     /* a byte: the signal */
    MESSAGE_INPUT,    /* for the command; empty at its end. The next waits for INPUT_TAKEN. */
    MESSAGE_CLOSE,    /* a byte: STDOUT or STDERR, which nobody reads any more */
    MESSAGE_DESCRIBE, /* a path; the answer is RESULT and DONE */
    MESSAGE_FETCH,    /* a path; the answer is any number of RESULT, and DONE */
    /* To the host */
    MESSAGE_RESULT, /* part of a recording, or of another file */
    MESSAGE_STDOUT,
    MESSAGE_STDERR,
    MESSAGE_READY,
    MESSAGE_INPUT_TAKEN,
    MESSAGE_NOTICE, /* a line for the user */
    MESSAGE_DONE,   /* a byte: the exit status; then the text of an error, if there was one */
    /* To the agent */
    MESSAGE_SIGNAL,   /* a byte: a signal for the command's process group */
    MESSAGE_COMMANDS, /* lines for the recorder's --control */
    /* To the host */
    MESSAGE_ACKS, /* the recorder's answers to those, each of which ends in a NUL */
    MESSAGE_TYPE_COUNT
};

enum { LINK_MAX_BYTES = 16 << 20, LINK_MAX_WATCHED = 10, LINK_BLOCK = 256 << 10 };

struct message {
    enum message_type type;
    struct span bytes; /* valid until the next link_wait() */
};

struct link;

/** The descriptors are borrowed, and made not to block. SIGPIPE must be blocked. */
MUST_CHECK struct error *link_create(int read_fd, int write_fd, uint64_t silence_ns,
                                     struct link **out);
void link_destroy(struct link *link);
DEFINE_OWNED(link)

/** Queue a message of at most LINK_MAX_BYTES. It never blocks. */
void link_send(struct link *link, enum message_type type, const void *bytes, size_t size);
/** Send DONE, with the status of @p error if there is one. */
void link_send_done(struct link *link, int status, const struct error *error);
/** The other side of that. @p status may be NULL. */
MUST_CHECK struct error *message_outcome(const struct message *done, int *status);
/** How many queued bytes the connection has yet to take. */
size_t link_backlog(struct link *link);
/**
 * As poll() on up to LINK_MAX_WATCHED @p others, but it also moves bytes, and returns when it has.
 * An error means that the link is lost. Take every message before calling it again.
 */
MUST_CHECK struct error *link_wait(struct link *link, struct pollfd *others, size_t count,
                                   int timeout_ms);
/** The next message that has arrived in full, other than a heartbeat. */
bool link_next(struct link *link, struct message *message);
bool link_is_lost(const struct link *link);
