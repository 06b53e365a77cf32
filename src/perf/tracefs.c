#include "perf/tracefs.h"

#include "base/file.h"
#include "base/text.h"
#include "perf/trace_format.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/mount.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/syscall.h>

/* @p forbidden takes the first directory that this user may not read. */
static bool is_readable_root(const char *path, char **forbidden)
{
    OWNED_MEMORY char *events = string_format("%s/events", path);
    if (access(events, R_OK | X_OK) == 0)
        return true;
    if (errno == EACCES && !*forbidden)
        *forbidden = string_copy(path);
    return false;
}

struct error *tracefs_find(char **root)
{
    OWNED_MEMORY char *forbidden = NULL;
    *root = NULL;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (struct mntent *mount; mounts && !*root && (mount = getmntent(mounts));) {
        bool is_debugfs = strcmp(mount->mnt_type, "debugfs") == 0;
        if (!is_debugfs && strcmp(mount->mnt_type, "tracefs") != 0)
            continue;
        OWNED_MEMORY char *path =
            string_format("%s%s", mount->mnt_dir, is_debugfs ? "/tracing" : "");
        if (is_readable_root(path, &forbidden))
            *root = MOVE(path);
    }
    if (mounts)
        endmntent(mounts);
    if (*root)
        return NULL;
    if (forbidden)
        return error_new("this user may not read tracefs at %s; run as root, or have root mount it "
                         "with 'mount -t tracefs -o gid=%u,mode=750 nodev /sys/kernel/tracing'",
                         forbidden, (unsigned)getgid());
    return error_new("tracefs is not mounted; as root, run "
                     "'mount -t tracefs nodev /sys/kernel/tracing'");
}

/* It takes Linux 5.2. Only root tries, as Android's filter for apps would kill the caller. */
static int mount_unseen(void)
{
    OWNED_FD int context = geteuid() ? -1 : (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
}

struct error *tracefs_open(int *fd)
{
    OWNED_MEMORY char *root = NULL;
    OWNED(error) struct error *error = tracefs_find(&root);
    *fd = root ? open(root, O_PATH | O_CLOEXEC) : mount_unseen();
    return *fd >= 0 ? NULL : root ? error_errno("cannot open %s", root) : MOVE(error);
}

uint64_t tracefs_read_id(int fd, const char *path)
{
    OWNED_MEMORY char *file = string_format("/proc/self/fd/%d/events/%s/id", fd, path);
    return file_read_number(file, 0);
}

/* @p path ends in /GROUP/NAME/id. */
static void add_tracepoint(char *path, struct event_list *list)
{
    int64_t id = file_read_number(path, -1);
    if (id < 0)
        return;
    *strrchr(path, '/') = 0;
    *strrchr(path, '/') = ':';
    vector_push(list, (struct event_spec){.name = string_copy(text_file_name(path)),
                                          .attr = {.type = PERF_TYPE_TRACEPOINT, .config = id}});
}

static bool is_one_component(const char *pattern)
{
    return *pattern && *pattern != '.' && !strchr(pattern, '/');
}

void tracefs_match(const char *root, const char *group, const char *name, struct event_list *list)
{
    if (!is_one_component(group) || !is_one_component(name))
        return;
    OWNED_MEMORY char *pattern = string_format("%s/events/%s/%s/id", root, group, name);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_tracepoint(found.gl_pathv[i], list);
    globfree(&found);
}

struct trace_format *tracefs_read_format(const char *name)
{
    OWNED_MEMORY char *root = NULL, *copy = string_copy(name);
    char *rest = copy;
    const char *group = strsep(&rest, ":"), *event = strsep(&rest, ":");
    if (!event || error_discard(tracefs_find(&root)))
        return NULL;
    OWNED_MEMORY char *path = string_format("%s/events/%s/%s/format", root, group, event);
    SCOPED(buffer) struct buffer text = {0};
    return error_discard(file_read(path, &text)) ? NULL : trace_format_create(buffer_span(&text));
}
