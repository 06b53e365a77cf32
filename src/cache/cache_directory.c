#include "cache/cache_directory.h"

#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>

bool cache_is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static char *directory_path(void)
{
    const char *given = getenv("SONDE_CACHE_DIR"), *base = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (given && *given == '/')
        return string_copy(given);
    if (base && *base == '/')
        return string_format("%s/sonde/binaries", base);
    /* A home that is missing, as a daemon's often is, is not for us to make. */
    struct stat status;
    bool has_home = home && *home == '/' && stat(home, &status) == 0 && status.st_uid == geteuid();
    return has_home ? string_format("%s/.cache/sonde/binaries", home) : NULL;
}

/* Under sudo the path can be another user's. Root follows no link of theirs, and enters nothing. */
static int open_step(int parent, const char *name, bool creates)
{
    struct stat status;
    bool is_root = geteuid() == 0;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (is_root && status.st_uid != 0)
            return -1;
    } else if (creates) {
        mkdirat(parent, name, 0700);
    }
    OWNED_FD int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (is_root && (fstat(fd, &status) < 0 || status.st_uid != 0)))
        return -1;
    return fd_move(&fd);
}

int cache_directory_open(bool creates)
{
    OWNED_MEMORY char *path = directory_path();
    OWNED_FD int directory = path ? open("/", O_PATH | O_CLOEXEC) : -1;
    for (char *rest = path, *name; directory >= 0 && (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        OWNED_FD int parent = directory;
        directory = open_step(parent, name, creates);
    }
    struct stat status;
    bool is_private = directory >= 0 && fstat(directory, &status) == 0 && cache_is_private(&status);
    return is_private ? fd_move(&directory) : -1;
}

struct listed_entry {
    uint64_t used_ns, size;
    char *name;
};

void cache_directory_evict(int directory, uint64_t max_size)
{
    OWNED_FD int fd = openat(directory, ".", O_RDONLY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return;
    fd_move(&fd);
    OWNED_VECTOR VECTOR(struct listed_entry) entries = {0};
    uint64_t total = 0;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (!text_ends_with(file->d_name, CACHE_SUFFIX) ||
            fstatat(directory, file->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        vector_push(&entries, (struct listed_entry){.used_ns = timespec_ns(status.st_mtim),
                                                    .size = status.st_size,
                                                    .name = string_copy(file->d_name)});
        total += status.st_size;
    }
    closedir(listing);
    if (total > max_size)
        sort_by_leading_key(entries.items, entries.count, sizeof *entries.items);
    vector_each (entry, &entries) {
        if (total > max_size) {
            unlinkat(directory, entry->name, 0);
            total -= entry->size;
        }
        free(entry->name);
    }
}
