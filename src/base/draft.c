#include "base/draft.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static void remove_file(void *path)
{
    unlink(path);
}

/* Not mkstemp(): its mode ignores the umask, and the directory's default ACL. */
int draft_create(struct draft_name *draft, const char *beside, mode_t mode)
{
    for (uint64_t seed = clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;; seed++) {
        /* The name is set first, for a signal handler that removes the file. */
        draft->path = string_format("%.*s.sonde-%08x", (int)(text_file_name(beside) - beside),
                                    beside, (uint32_t)hash_mix(seed));
        int fd = open(draft->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0)
            exit_hook_add(&draft->exit_hook, remove_file, draft->path);
        else
            free(MOVE(draft->path));
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

void draft_release(struct draft_name *draft)
{
    exit_hook_remove(&draft->exit_hook);
    free(MOVE(draft->path));
}

void draft_remove(struct draft_name *draft)
{
    if (draft->path)
        unlink(draft->path);
    draft_release(draft);
}

bool rename_without_replacing(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL && errno != ENOSYS)
        return false;
    /* NFS lacks the flag. Some FUSE file systems lack links too, and leave only a check. */
    if (link(from, to) == 0)
        return unlink(from) == 0;
    struct stat status;
    if (lstat(to, &status) < 0)
        return rename(from, to) == 0;
    errno = EEXIST;
    return false;
}

char *rename_to_numbered(const char *from, const char *stem)
{
    for (unsigned number = 1;; number++) {
        OWNED_MEMORY char *name = string_format("%s.%u", stem, number);
        if (rename_without_replacing(from, name))
            return MOVE(name);
        if (errno != EEXIST)
            return NULL;
    }
}
