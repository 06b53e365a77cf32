#include "session/output.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/file_guard.h"
#include "base/output_path.h"
#include "os/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

/*
 * Recorders agree through locks on a file's bytes, which end with their holders and work over NFS.
 * These bytes lie far beyond any content, since on SMB a lock also bars reading.
 */
#define IN_USE_BYTE (INT64_C(1) << 62) /* shared by its recorder and all that overlap with it */
#define MOVING_BYTE (IN_USE_BYTE + 1)  /* held by the one recorder that may move it aside */

static bool lock_byte(int fd, off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(fd, byte == MOVING_BYTE ? F_OFD_SETLKW : F_OFD_SETLK, &lock)) ==
           0;
}

/* Where the file system has no locks, any recording may be. */
static bool is_in_use(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = IN_USE_BYTE, .l_len = 1};
    return file_kind_of_fd(fd) == FILE_RECORDING &&
           (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

static bool is_named(int fd, const char *path)
{
    struct stat open, named;
    return fstat(fd, &open) == 0 && lstat(path, &named) == 0 && open.st_dev == named.st_dev &&
           open.st_ino == named.st_ino;
}

static int open_existing(const char *path, int access)
{
    return open(path, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static void set_peer(struct output *output, int fd)
{
    if (output->has_peer)
        close(output->peer_fd);
    output->peer_fd = fd;
    output->has_peer = fd >= 0;
}

/* While this recorder runs, a third must not take the first one's file for an earlier run's. */
static void share_peer(struct output *output)
{
    output->overlaps = true;
    set_peer(output, open_existing(output->path, O_RDONLY));
    if (output->has_peer)
        lock_byte(output->peer_fd, IN_USE_BYTE, F_RDLCK);
}

static struct error *open_stream(struct output *output, const char *path)
{
    bool is_standard = strcmp(path, "-") == 0;
    if (!is_standard) {
        TRY(file_guard_check(path));
        TRY(stream_open(path, &output->fd));
    } else if ((output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) < 0) {
        return error_errno("cannot write %s", path);
    }
    return isatty(output->fd)
               ? error_usage("a recording is binary, and is not written to a terminal")
               : NULL;
}

/* It is held open, so that no later file can get its inode number. */
static struct error *open_earlier(struct output *output)
{
    const char *path = output->path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return NULL;
    TRY(file_guard_check_input(path, &status));
    OWNED_FD int probe = S_ISREG(status.st_mode) ? open_existing(path, O_RDONLY) : -1;
    if (probe >= 0 && file_kind_of_fd(probe) == FILE_PROGRAM)
        return file_guard_check(path);
    set_peer(output, open_existing(path, S_ISREG(status.st_mode) ? O_RDWR : O_PATH));
    if (!output->has_peer)
        return errno == ENOENT ? NULL : error_errno("cannot write %s", path);
    if (is_in_use(output->peer_fd))
        share_peer(output);
    return NULL;
}

struct error *output_init(struct output *output, const char *path)
{
    *output = (struct output){.fd = -1};
    if (strcmp(path, "-") == 0)
        return open_stream(output, path);
    SCOPED(output_path) struct output_path resolved = {0};
    TRY(output_path_init(&resolved, path));
    if (resolved.is_stream && !resolved.has_foreign_link)
        return open_stream(output, path);

    /* A symbolic link is itself moved aside, as perf does. What it leads to is never touched. */
    output->path = string_copy(path);
    TRY(open_earlier(output));
    output->fd = draft_create(&output->draft, path, 0600);
    if (output->fd < 0)
        return error_errno("cannot write %s", path);
    lock_byte(output->fd, IN_USE_BYTE, F_RDLCK);
    return NULL;
}

static bool is_finished_recording(const char *path)
{
    struct stat status;
    OWNED_FD int fd =
        lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? open_existing(path, O_RDWR) : -1;
    return fd >= 0 && file_kind_of_fd(fd) == FILE_RECORDING && !is_in_use(fd);
}

static struct error *move_earlier_aside(struct output *output)
{
    const char *path = output->path;
    struct stat status;
    if (fstat(output->peer_fd, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size)
        return unlink(path) == 0 ? NULL : error_errno("cannot write %s", path);

    OWNED_MEMORY char *old = string_format("%s.old", path), *numbered = NULL;
    bool is_recording = file_kind_of_fd(output->peer_fd) == FILE_RECORDING;
    bool is_moved = is_recording && is_finished_recording(old)
                        ? rename(path, old) == 0
                        : rename_without_replacing(path, old);
    if (!is_moved && errno == EEXIST)
        is_moved = (numbered = rename_to_numbered(path, old));
    if (!is_moved)
        return errno == ENOENT ? NULL : error_errno("cannot keep the earlier %s as %s", path, old);
    /* A link cannot be locked, so another recorder may just have put its file in its place. */
    if (S_ISLNK(status.st_mode) && !is_named(output->peer_fd, numbered ?: old) &&
        rename_without_replacing(numbered ?: old, path))
        return NULL;
    if (numbered || !is_recording)
        output->notice = string_format("the earlier %s is now %s", path, numbered ?: old);
    return NULL;
}

static struct error *take_other_name(struct output *output)
{
    share_peer(output);
    char *name = rename_to_numbered(output->draft.path, output->path);
    if (!name)
        return error_errno("cannot write beside %s", output->path);
    OWNED_MEMORY char *moved = output->notice;
    output->notice = string_format("%s is another recorder's, so this recording goes to %s%s%s",
                                   output->path, name, moved ? "; " : "", moved ?: "");
    free(output->path);
    output->path = name;
    return NULL;
}

struct error *output_commit(struct output *output)
{
    if (!output->draft.path)
        return NULL;
    /* Only what had the name before this recorder began is an earlier run's. */
    if (output->has_peer && !output->overlaps) {
        lock_byte(output->peer_fd, MOVING_BYTE, F_WRLCK);
        if (is_named(output->peer_fd, output->path) && !is_in_use(output->peer_fd))
            TRY(move_earlier_aside(output));
    }
    if (rename_without_replacing(output->draft.path, output->path))
        set_peer(output, -1);
    else
        TRY(errno == EEXIST ? take_other_name(output)
                            : error_errno("cannot write %s", output->path));
    draft_release(&output->draft);
    return NULL;
}

struct error *output_write(struct output *output, struct span bytes, uint64_t deadline_ns)
{
    SCOPED(buffer) struct buffer earlier = output->backlog;
    output->backlog = (struct buffer){0};
    if (earlier.count) {
        buffer_put(&earlier, bytes.bytes, bytes.size);
        bytes = buffer_span(&earlier);
    }
    TRY(stream_write_until(output->fd, "the recording", &bytes, deadline_ns));
    buffer_put(&output->backlog, bytes.bytes, bytes.size);
    return NULL;
}

static struct error *write_draft(struct draft_name *draft, const char *beside, struct span bytes,
                                 int *fd)
{
    *fd = draft_create(draft, beside, 0600);
    return *fd >= 0 && fd_write_all(*fd, bytes) ? NULL
                                                : error_errno("cannot write beside %s", beside);
}

struct error *output_replace(struct output *output, struct span bytes)
{
    __attribute__((cleanup(draft_remove))) struct draft_name draft = {0};
    OWNED_FD int fd = -1;
    TRY(write_draft(&draft, output->path, bytes, &fd));
    lock_byte(fd, IN_USE_BYTE, F_RDLCK);
    /* The user may have moved it away, and something else may have the name by now. */
    if (is_named(output->fd, output->path) ? rename(draft.path, output->path) < 0
                                           : !rename_without_replacing(draft.path, output->path))
        return error_errno("cannot write %s", output->path);
    draft_release(&draft);
    close(output->fd);
    output->fd = fd_move(&fd);
    return NULL;
}

struct error *output_save_dated(const struct output *output, struct span bytes, char **path)
{
    __attribute__((cleanup(draft_remove))) struct draft_name draft = {0};
    OWNED_FD int fd = -1;
    TRY(write_draft(&draft, output->path, bytes, &fd));
    uint64_t now = clock_ns(CLOCK_REALTIME);
    struct tm fields;
    char date[32];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S", gmtime_r(&(time_t){now / NS_PER_SECOND}, &fields));
    OWNED_MEMORY char *name =
        string_format("%s.%s.%03dZ", output->path, date, (int)(now / NS_PER_MS % 1000));
    *path = rename_without_replacing(draft.path, name) ? MOVE(name)
                                                       : rename_to_numbered(draft.path, name);
    if (!*path)
        return error_errno("cannot write %s", name);
    draft_release(&draft);
    return NULL;
}

void output_deinit(struct output *output)
{
    buffer_deinit(&output->backlog);
    draft_remove(&output->draft);
    set_peer(output, -1);
    fd_cleanup(&output->fd);
    free(MOVE(output->path));
    free(MOVE(output->notice));
}

/* @p at is on the q, and is left on the closing brace. */
static struct error *put_variable(struct buffer *name, const char **at)
{
    const char *end = (*at)[1] == '{' ? strchr(*at, '}') : NULL;
    if (!end)
        return error_usage("%%q needs a variable's name in braces, as in %%q{RANK}");
    OWNED_MEMORY char *variable = string_format("%.*s", (int)(end - *at - 2), *at + 2);
    const char *value = getenv(variable);
    if (!value)
        return error_usage("the environment variable '%s' is not set", variable);
    buffer_put_text(name, value);
    *at = end;
    return NULL;
}

struct error *output_expand_name(const char *pattern, char **out)
{
    SCOPED(buffer) struct buffer name = {0};
    struct utsname system;
    uname(&system);
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            buffer_put(&name, at, 1);
        else if (*at == 'p')
            buffer_put_format(&name, "%d", getpid());
        else if (*at == 'h')
            buffer_put_text(&name, system.nodename);
        else if (*at == 'q')
            TRY(error_wrap(put_variable(&name, &at), "-o %s", pattern));
        else
            return error_usage("-o %s: a %% must begin %%p, %%h, %%q{VARIABLE} or %%%%", pattern);
    }
    if (!name.count)
        return error_usage("-o needs a name that is not empty");
    *out = string_copy(buffer_text(&name));
    return NULL;
}
