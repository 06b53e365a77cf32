#include "import/perf_files.h"

#include "base/clock.h"
#include "base/text.h"
#include "binary/kallsyms.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* How far perf's clock may be from the system's: at the boot, and through NTP since. */
#define CLOCK_SLACK_NS (2 * NS_PER_SECOND)
enum { NS_PER_NS_OF_DRIFT = 1000 };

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

/*
 * The latest time of day at which @p map can have been made, or 0. The perf.data's own time is the
 * weakest bound, as a copy has a later one.
 */
static uint64_t mapped_wall_ns(const struct record *map, const struct profile *profile,
                               uint64_t end_wall_ns)
{
    uint64_t start_wall_ns = profile_number(profile, "start_wall_ns", 0), latest_ns = 0;
    if (start_wall_ns) {
        /* What was mapped before the start has no time. */
        uint64_t start_ns = profile_number(profile, "start_ns", 0);
        latest_ns = start_wall_ns + (MAX(map->time_ns, start_ns) - start_ns) + CLOCK_SLACK_NS;
    } else if (map->time_ns && map->map.inode && profile_property(profile, "host") &&
               was_recorded_here(profile)) {
        /* perf's own clock counts from the boot, which was this one or an earlier one. */
        latest_ns = wall_ns_of(CLOCK_MONOTONIC, map->time_ns) + map->time_ns / NS_PER_NS_OF_DRIFT +
                    CLOCK_SLACK_NS;
    }
    return latest_ns && end_wall_ns ? MIN(latest_ns, end_wall_ns) : MAX(latest_ns, end_wall_ns);
}

static void screen_file(struct record *map, const struct profile *profile, uint64_t end_wall_ns)
{
    const char *path = record_text(map);
    struct stat status;
    if (path[0] != '/' || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    /* cp -p keeps the inode and sets the modification time back. Nothing sets the ctime back. */
    uint64_t latest_ns = mapped_wall_ns(map, profile, end_wall_ns);
    if ((latest_ns && timespec_ns(status.st_ctim) > latest_ns) ||
        (!map->map.inode && !was_recorded_here(profile)) ||
        (map->map.generation && is_other_generation(path, map->map.generation)))
        map->map.inode = UINT64_MAX;
}

static bool is_of_this_boot(const struct profile *profile, uint64_t end_wall_ns)
{
    uint64_t boot_wall_ns = wall_ns_of(CLOCK_BOOTTIME, 0);
    return profile_property(profile, "host") && was_recorded_here(profile) &&
           (!end_wall_ns || end_wall_ns > boot_wall_ns);
}

void perf_files_identify(struct record *map, const struct profile *profile, uint64_t end_wall_ns)
{
    bool is_kernel = text_starts_with(record_text(map), KERNEL_NAME);
    if (is_kernel && is_of_this_boot(profile, end_wall_ns))
        map->map.build_id = kernel_build_id();
    else if (strcmp(record_text(map), "[vdso]") == 0)
        map->map.is_of_this_boot = is_of_this_boot(profile, end_wall_ns);
    else if (!map->in_kernel)
        screen_file(map, profile, end_wall_ns);
}
