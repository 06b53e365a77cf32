#include "base/result_file.h"

#include "base/file.h"
#include "base/file_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

enum { COPY_BLOCK = 1 << 16 };

static struct error *check_guard(const struct result_file *file)
{
    return file->mode & RESULT_SUPERSEDE ? NULL : file_guard_check(file->name);
}

bool fd_make_private(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (!S_ISREG(status.st_mode) || !(status.st_mode & 077) ||
                                       fchmod(fd, status.st_mode & 0700) == 0);
}

static int open_aside(struct result_file *file)
{
    mode_t allowed = file->mode & RESULT_PRIVATE ? 0700 : 0777;
    struct stat earlier;
    if (stat(file->path.end, &earlier) < 0)
        return draft_create(&file->draft, file->path.end, 0666 & allowed);
    if (access(file->path.end, W_OK) < 0)
        return -1;
    int fd = draft_create(&file->draft, file->path.end, 0600);
    /* A file can be writable in a directory that is not. */
    if (fd < 0)
        return errno == EACCES || errno == EROFS ? memfd_create("result", MFD_CLOEXEC) : -1;
    /* What the file allowed its group is not passed on to another group. */
    bool has_group = fchown(fd, earlier.st_uid, earlier.st_gid) == 0 ||
                     fchown(fd, (uid_t)-1, earlier.st_gid) == 0;
    fchmod(fd, earlier.st_mode & allowed & (has_group ? 0777 : 0707));
    return fd;
}

struct error *result_file_init(struct result_file *file, const char *name, enum result_mode mode)
{
    *file = (struct result_file){.fd = -1, .name = string_copy(name), .mode = mode};
    TRY(output_path_init(&file->path, name));
    if (file->path.has_foreign_link)
        return error_new("cannot write %s: it is another user's link to %s", name, file->path.end);
    TRY(check_guard(file));
    file->is_aside = !file->path.is_stream && !(mode & RESULT_APPEND);
    file->fd = file->is_aside ? open_aside(file)
                              : open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return error_errno("cannot write %s", name);
    if (mode & RESULT_PRIVATE && !fd_make_private(file->fd))
        return error_errno("cannot keep others from reading %s", name);
    return NULL;
}

/* For a name that cannot be replaced: a mount point, or one in a directory that is not ours. */
static bool copy_in_place(struct result_file *file)
{
    OWNED_FD int fd = open(file->path.end, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (file->mode & RESULT_PRIVATE && !fd_make_private(fd)) || ftruncate(fd, 0) < 0 ||
        lseek(file->fd, 0, SEEK_SET) < 0)
        return false;
    OWNED_MEMORY uint8_t *block = memory_resize(NULL, COPY_BLOCK, 1);
    for (ssize_t got; (got = fd_read_full(file->fd, block, COPY_BLOCK));)
        if (got < 0 || !fd_write_all(fd, (struct span){block, got}))
            return false;
    draft_remove(&file->draft);
    return dup3(fd, file->fd, O_CLOEXEC) >= 0;
}

static bool take_name(struct result_file *file)
{
    if (!file->draft.path)
        return copy_in_place(file);
    /* NFS reports a failed write only when a descriptor is closed. */
    int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && close(copy) < 0)
        return false;
    if (rename(file->draft.path, file->path.end) < 0)
        return (errno == EBUSY || errno == EPERM) && copy_in_place(file);
    draft_release(&file->draft);
    return true;
}

struct error *result_file_commit(struct result_file *file)
{
    if (!file->is_aside)
        return NULL;
    /* Since the first check, inputs may have been read, or a recorder may have taken the name. */
    TRY(check_guard(file));
    if (!take_name(file))
        return error_errno("cannot write %s", file->name);
    file->is_aside = false;
    return NULL;
}

void result_file_deinit(struct result_file *file)
{
    if (!file->name)
        return;
    draft_remove(&file->draft);
    output_path_deinit(&file->path);
    fd_cleanup(&file->fd);
    free(MOVE(file->name));
}

struct error *result_file_save(const char *name, enum result_mode mode, struct span content)
{
    SCOPED(result_file) struct result_file file = {0};
    TRY(result_file_init(&file, name, mode));
    if (!fd_write_all(file.fd, content))
        return error_errno("cannot write %s", name);
    return result_file_commit(&file);
}
