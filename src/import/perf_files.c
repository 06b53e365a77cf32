#include "import/perf_files.h"

#include "base/clock.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static bool was_recorded_here(const struct profile *profile)
{
    struct utsname system;
    const char *host = profile_property(profile, "host");
    const char *kernel = profile_property(profile, "kernel");
    return uname(&system) == 0 && kernel && strcmp(kernel, system.release) == 0 &&
           (!host || strcmp(host, system.nodename) == 0);
}

/* A linker unlinks its output and makes it anew, which often gives the same inode number. */
static bool is_other_generation(const char *path, uint32_t generation)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    long current = 0;
    return fd >= 0 && ioctl(fd, FS_IOC_GETVERSION, &current) == 0 && current &&
           (uint32_t)current != generation;
}

void perf_files_screen(struct record *map, const struct profile *profile, uint64_t end_wall_ns)
{
    const char *path = record_text(map);
    struct stat status;
    if (path[0] != '/' || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    uint64_t written_ns = MIN(timespec_ns(status.st_mtim), timespec_ns(status.st_ctim));
    if ((end_wall_ns && written_ns > end_wall_ns) ||
        (!map->map.inode && !was_recorded_here(profile)) ||
        (map->map.generation && is_other_generation(path, map->map.generation)))
        map->map.inode = UINT64_MAX;
}
