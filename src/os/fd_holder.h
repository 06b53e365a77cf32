/*
 * A child of root's Sonde that runs as another user and keeps one descriptor open, which that
 * user's processes can then open through /proc. It ends with Sonde, however that ends.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct fd_holder {
    pid_t pid;
    int fd; /* its number there */
    uid_t uid;
    gid_t gid;
    int lifeline;
};

MUST_CHECK struct error *fd_holder_start(struct fd_holder *holder, int fd, uid_t uid, gid_t gid);
void fd_holder_end(struct fd_holder *holder);
