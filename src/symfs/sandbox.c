#include "symfs/sandbox.h"

#include "base/file.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "binary/search_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* A name that is about to be replaced. */
struct draft {
    int directory;
    const char *name;
    char *temporary;
};

struct error *sandbox_init(struct sandbox *sandbox, const char *directory)
{
    TRY(directory_prepare(directory, 0777));
    sandbox->root = realpath(directory, NULL);
    sandbox->fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!sandbox->root || sandbox->fd < 0)
        return error_errno("cannot write in %s", directory);
    if (strcmp(sandbox->root, "/") == 0)
        return error_usage("%s is this machine's root, whose files would be replaced", directory);
    return NULL;
}

void sandbox_deinit(struct sandbox *sandbox)
{
    free(MOVE(sandbox->root));
    fd_cleanup(&sandbox->fd);
}

struct error *sandbox_check_path(const char *path)
{
    if (strlen(path) >= PATH_MAX)
        return error_new("its path is too long");
    const char *name = text_file_name(path);
    if (*path != '/' || !*name || strcmp(name, ".") == 0)
        return error_new("its path is not the absolute path of a file");
    if (strstr(path, "/../") || strcmp(name, "..") == 0)
        return error_new("its path has '..' in it, which could lead out of the tree");
    return NULL;
}

static struct error *enter(int *directory, const char *name)
{
    if (mkdirat(*directory, name, 0777) < 0 && errno != EEXIST)
        return error_errno("cannot make the directory '%s' in the tree", name);
    OWNED_FD int parent = *directory;
    *directory = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*directory < 0 && (errno == ENOTDIR || errno == ELOOP))
        return error_new("'%s' in the tree is a symbolic link or a file, not a directory", name);
    return *directory < 0 ? error_errno("cannot enter '%s' in the tree", name) : NULL;
}

static struct error *draft_init(struct draft *draft, const struct sandbox *sandbox,
                                const char *path)
{
    TRY(sandbox_check_path(path));
    draft->directory = fcntl(sandbox->fd, F_DUPFD_CLOEXEC, 0);
    draft->name = text_file_name(path);
    OWNED_MEMORY char *parents = string_format("%.*s", (int)(draft->name - path), path);
    for (char *rest = parents, *name; (name = strsep(&rest, "/"));)
        if (*name)
            TRY(enter(&draft->directory, name));
    OWNED_FD int earlier =
        openat(draft->directory, draft->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    enum file_kind kind = file_kind_of_fd(earlier);
    if (kind != FILE_OTHER && kind != FILE_PROGRAM)
        return error_new("a recording has its place in the tree");
    draft->temporary = string_format(".sonde-%d", getpid());
    unlinkat(draft->directory, draft->temporary, 0);
    return NULL;
}

/* Returns the first unused name of a numbered backup. */
static char *backup_name(const struct draft *draft)
{
    for (unsigned number = 1;; number++) {
        OWNED_MEMORY char *name = search_paths_backup_path(draft->name, number);
        struct stat status;
        if (fstatat(draft->directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return MOVE(name);
    }
}

static struct error *draft_commit(struct draft *draft, bool keeps_backup)
{
    OWNED_MEMORY char *backup = keeps_backup ? backup_name(draft) : NULL;
    if (backup && renameat(draft->directory, draft->name, draft->directory, backup) < 0)
        return error_errno("cannot keep the earlier build in the tree");
    if (renameat(draft->directory, draft->temporary, draft->directory, draft->name) < 0)
        return error_errno("cannot put it in the tree");
    free(MOVE(draft->temporary));
    return NULL;
}

static void draft_deinit(struct draft *draft)
{
    if (draft->temporary)
        unlinkat(draft->directory, draft->temporary, 0);
    free(draft->temporary);
    fd_cleanup(&draft->directory);
}

struct error *sandbox_write(const struct sandbox *sandbox, const char *path, mode_t mode,
                            bool keeps_backup, struct error *(*fill)(void *context, int fd),
                            void *context)
{
    SCOPED(draft) struct draft draft = {.directory = -1};
    TRY(draft_init(&draft, sandbox, path));
    OWNED_FD int fd =
        openat(draft.directory, draft.temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno("cannot make a file in the tree");
    TRY(fill(context, fd));
    return draft_commit(&draft, keeps_backup);
}

struct error *sandbox_link(const struct sandbox *sandbox, const char *path, const char *target,
                           bool keeps_backup)
{
    SCOPED(draft) struct draft draft = {.directory = -1};
    TRY(draft_init(&draft, sandbox, path));
    if (symlinkat(target, draft.directory, draft.temporary) < 0)
        return error_errno("cannot make a symbolic link in the tree (--copy needs none)");
    return draft_commit(&draft, keeps_backup);
}
