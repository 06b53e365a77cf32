#include "cli/readiness.h"

#include "base/file.h"
#include "base/file_guard.h"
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

static struct error *parse_path(const char *text, void *target)
{
    TRY(file_guard_check(text));
    return option_text(text, target);
}

const struct option_spec readiness_options[] = {
    {"ready-fd", 0, "FD", parse_fd, offsetof(struct readiness, fd),
     "write a line to FD once sampling has begun", .role = OPTION_HOST_ONLY,
     .section = SECTION_SCRIPTS},
    {"start_profiling_fd", 0, "FD", parse_fd, offsetof(struct readiness, fd),
     .role = OPTION_HOST_ONLY},
    {"ready-file", 0, "FILE", parse_path, offsetof(struct readiness, path),
     "create FILE once sampling has begun", .role = OPTION_HOST_ONLY},
    {0},
};

void readiness_announce(const struct readiness *readiness)
{
    struct span line = {(const uint8_t *)READY_LINE, strlen(READY_LINE)};
    if (readiness->fd && !fd_write_all(readiness->fd, line))
        cli_say("cannot say that sampling has begun: %s", strerror(errno));
    if (readiness->fd > STDERR_FILENO)
        close(readiness->fd);
    OWNED(error)
    struct error *error =
        readiness->path ? result_file_save(readiness->path, RESULT_REPLACE, line) : NULL;
    if (error)
        cli_say("cannot say that sampling has begun: %s", error->message);
}
