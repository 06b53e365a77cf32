#include "base/output_path.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { MAX_LINKS = 40 }; /* as in the kernel */

/* The text of a link in /proc is no way to its file, which may have no name at all. */
static bool is_descriptor(const char *link)
{
    OWNED_FD int fd = open(link, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* In a user namespace, root's links in /dev belong to nobody that it knows. */
static bool is_systems(const struct stat *link)
{
    struct stat devices;
    return !link->st_uid || (stat("/dev", &devices) == 0 && devices.st_uid == link->st_uid);
}

struct error *output_path_init(struct output_path *out, const char *path)
{
    struct stat target, link;
    bool exists = stat(path, &target) == 0;
    if (!exists && errno != ENOENT)
        return error_errno("cannot write %s", path);
    *out = (struct output_path){.end = string_copy(path),
                                .is_stream = exists && !S_ISREG(target.st_mode)};
    char text[PATH_MAX];
    for (int hop = 0; hop < MAX_LINKS && lstat(out->end, &link) == 0 && S_ISLNK(link.st_mode);
         hop++) {
        if (is_descriptor(out->end)) {
            out->is_stream = true;
            break;
        }
        out->has_foreign_link |= link.st_uid != geteuid() && !is_systems(&link) &&
                                 !(exists && link.st_uid == target.st_uid);
        ssize_t size = readlink(out->end, text, sizeof text);
        if (size <= 0)
            return error_errno("cannot write %s", path);
        OWNED_MEMORY char *from = out->end;
        out->end = string_format("%.*s%.*s", *text == '/' ? 0 : (int)(text_file_name(from) - from),
                                 from, (int)size, text);
    }
    return NULL;
}

void output_path_deinit(struct output_path *path)
{
    free(MOVE(path->end));
}
