#include "cli/readiness.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>

#define READY_LINE "STARTED\n"

static struct error *parse_fd(const char *text, void *target)
{
    uint64_t fd;
    if (!text_to_uint(text, &fd) || !fd || fd > INT32_MAX || fcntl(fd, F_GETFD) < 0)
        return error_usage("'%s' is not an open descriptor", text);
    /* The command must not hold it open. */
    if (fd > STDERR_FILENO)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    *(int *)target = fd;
    return NULL;
}

const struct option_spec readiness_options[] = {
    {"ready-fd", 0, "FD", parse_fd, offsetof(struct readiness, fd),
     "write a line to FD once sampling has begun"},
    {"start_profiling_fd", 0, "FD", parse_fd, offsetof(struct readiness, fd)},
    {"ready-file", 0, "FILE", option_text, offsetof(struct readiness, path),
     "create FILE once sampling has begun"},
    {0},
};

static void announce_on(int fd)
{
    if (fd < 0 || !fd_write_all(fd, (struct span){(const uint8_t *)READY_LINE, strlen(READY_LINE)}))
        cli_say("cannot say that sampling has begun: %s", strerror(errno));
    if (fd > STDERR_FILENO)
        close(fd);
}

void readiness_announce(const struct readiness *readiness)
{
    if (readiness->fd)
        announce_on(readiness->fd);
    if (readiness->path)
        announce_on(open(readiness->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
}
