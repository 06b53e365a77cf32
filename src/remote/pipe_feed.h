/* Writes to a pipe as fast as its reader takes the bytes, and never waits. */
#pragma once

#include "base/buffer.h"

#include <poll.h>

struct pipe_feed {
    int fd; /* that does not block, or -1 */
    struct buffer unwritten;
    bool has_ended; /* the pipe is closed once the rest is written */
};

/** True if this wrote the last of what it had. */
bool pipe_feed_write(struct pipe_feed *feed);
/** What to wait for before the next write. */
struct pollfd pipe_feed_pollfd(const struct pipe_feed *feed);
void pipe_feed_deinit(struct pipe_feed *feed);
