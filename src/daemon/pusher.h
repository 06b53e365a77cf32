/* Pushes the spool's closed files, one at a time, each by a `sonde push` of its own. */
#pragma once

#include "base/buffer.h"
#include "daemon/spool.h"

/** Set the first three members and `fd` to -1, and leave the rest zero. */
struct pusher {
    const char *url; /* NULL to push nothing */
    bool wants_lines;
    struct spool *spool;
    int fd; /* the child's output, to poll; -1 while there is no child */

    int32_t pid;
    char *stem;
    struct buffer output;
    uint64_t due_ns; /* to end the child, or else to start the next */
    uint64_t pause_ns;
    char *last_error; /* NULL after a success */
};

/** When pusher_step() is due even if `fd` is not readable, in monotonic time. */
uint64_t pusher_due_ns(const struct pusher *pusher);
/** It never waits. */
void pusher_step(struct pusher *pusher);
/** A push that is under way is ended, and its file waits on. */
void pusher_deinit(struct pusher *pusher);
