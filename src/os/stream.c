#include "os/stream.h"

#include "base/clock.h"
#include "os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#define MAX_STALL_NS (2 * NS_PER_SECOND)

enum { RECHECK_MS = 50 };

/* O_NONBLOCK would change the descriptor for all who share it. This much fits after POLLOUT. */
static size_t max_write_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? SIZE_MAX : PIPE_BUF;
}

struct error *stream_write_until(int fd, const char *name, struct span *bytes, uint64_t deadline_ns)
{
    size_t max_size = max_write_size(fd);
    for (uint64_t give_up_ns = UINT64_MAX; bytes->size;) {
        int timeout_ms = monotonic_ns() < deadline_ns ? RECHECK_MS : 0;
        ssize_t written = 0;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms) > 0)
            written = write(fd, bytes->bytes, MIN(bytes->size, max_size));
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return error_errno("cannot write %s", name);
        if (written > 0) {
            *bytes = span_from(*bytes, written);
            give_up_ns = UINT64_MAX;
            continue;
        }
        uint64_t now_ns = monotonic_ns();
        if (now_ns >= deadline_ns)
            return NULL;
        if (now_ns >= give_up_ns)
            return error_new("cannot write %s: gave up waiting for its reader", name);
        if (signals_have_asked_to_stop())
            give_up_ns = MIN(give_up_ns, now_ns + MAX_STALL_NS);
    }
    return NULL;
}

struct error *stream_write(int fd, const char *name, struct span bytes)
{
    return stream_write_until(fd, name, &bytes, UINT64_MAX);
}

void stream_print(FILE *out, const char *text)
{
    if (fileno(out) < 0) {
        fputs(text, out);
        return;
    }
    fflush(out);
    struct span left = {.bytes = (const uint8_t *)text, .size = strlen(text)};
    OWNED(error) struct error *error = stream_write_until(fileno(out), "", &left, UINT64_MAX);
    if (error && error->code) {
        /* It fails again, and stdio keeps the failure. */
        fwrite(left.bytes, 1, left.size, out);
        fflush(out);
    } else if (error) {
        OWNED_FD int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
        dup2(nothing, fileno(out));
    }
}

struct error *stream_open(const char *path, int *fd)
{
    struct stat status;
    bool is_fifo = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    int flags = O_WRONLY | O_APPEND | O_CLOEXEC | (is_fifo ? O_NONBLOCK : 0);
    while ((*fd = open(path, flags)) < 0) {
        if (!is_fifo || errno != ENXIO)
            return error_errno("cannot write %s", path);
        if (signals_have_asked_to_stop())
            return error_new("stopped before %s had a reader", path);
        poll(NULL, 0, RECHECK_MS);
    }
    return NULL;
}
