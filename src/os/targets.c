#include "os/targets.h"

#include "base/file.h"
#include "base/text.h"
#include "os/proc.h"
#include "os/task_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

void targets_deinit(struct targets *targets)
{
    vector_free(&targets->pids);
    vector_free(&targets->tids);
    vector_each (name, &targets->names)
        free(*name);
    vector_free(&targets->names);
}

/* By its name or its file's. No stranger's command line is read, as that can hang. */
static bool is_called(int32_t pid, const char *name)
{
    OWNED_MEMORY char *comm = proc_read_comm(pid, pid), *link = string_format("/proc/%d/exe", pid);
    if (comm && strncmp(comm, name, KERNEL_COMM_LENGTH) == 0)
        return true;
    char path[PATH_MAX] = "";
    return readlink(link, path, sizeof path - 1) > 0 &&
           (strcmp(path, name) == 0 || strcmp(text_file_name(path), name) == 0);
}

static bool is_running(int32_t pid)
{
    struct proc_status status;
    return proc_read_status(pid, pid, &status) && (status.state != 'Z' || status.thread_count > 1);
}

/* Other users' namesakes would only make the attaching fail, unless there is no other. */
static struct error *add_named(const char *name, const id_list *all, id_list *out)
{
    OWNED_VECTOR id_list own = {0}, foreign = {0};
    vector_each (pid, all) {
        if (*pid == getpid() || !is_called(*pid, name) || !is_running(*pid))
            continue;
        id_list *list = kill(*pid, 0) == 0 ? &own : &foreign;
        vector_push(list, *pid);
    }
    const id_list *found = own.count ? &own : &foreign;
    vector_each (pid, found)
        vector_push(out, *pid);
    return found->count ? NULL : error_new("there is no process called '%s'", name);
}

struct error *targets_find_named(struct targets *targets)
{
    OWNED_VECTOR id_list all = {0};
    if (targets->names.count)
        proc_list_ids("/proc", &all);
    vector_each (name, &targets->names)
        TRY(add_named(*name, &all, &targets->pids));
    return NULL;
}

struct error *targets_check_cpus(const struct targets *targets)
{
    if (!cpus_count(&targets->cpus))
        return NULL;
    struct cpus possible, online;
    TRY(cpus_read("possible", &possible));
    TRY(cpus_read("online", &online));
    bool is_any_online = false;
    for (int cpu = -1; (cpu = cpus_next(&targets->cpus, cpu)) >= 0;) {
        if (!cpus_has(&possible, cpu))
            return error_new("there is no CPU %d", cpu);
        is_any_online |= cpus_has(&online, cpu);
    }
    return is_any_online ? NULL : error_new("none of the chosen CPUs is online");
}

/* Events follow the unified hierarchy, unless an old one has taken their controller. */
static char *find_hierarchy(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return NULL;
    char *found = NULL, line[4096];
    for (struct mntent mount; getmntent_r(mounts, &mount, line, sizeof line);) {
        if ((strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, "perf_event")) ||
            (strcmp(mount.mnt_type, "cgroup2") == 0 && !found)) {
            free(found);
            found = string_copy(mount.mnt_dir);
        }
    }
    endmntent(mounts);
    return found;
}

static bool is_cgroup(const char *path)
{
    struct statfs system;
    OWNED_MEMORY char *members = string_format("%s/cgroup.procs", path);
    return statfs(members, &system) == 0 &&
           (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
}

static char *find_cgroup(const char *name)
{
    if (is_cgroup(name))
        return string_copy(name);
    OWNED_MEMORY char *hierarchy = find_hierarchy();
    OWNED_MEMORY char *path = hierarchy ? string_format("%s/%s", hierarchy, name) : NULL;
    return path && is_cgroup(path) ? MOVE(path) : NULL;
}

struct error *targets_open_cgroup(const char *name, int *fd)
{
    OWNED_MEMORY char *path = find_cgroup(name);
    if (!path)
        return error_new("there is no cgroup %s", name);
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? error_errno("cannot open the cgroup %s", path) : NULL;
}

static void list_members(const char *cgroup, id_list *out)
{
    OWNED_MEMORY char *text = file_read_text("%s/cgroup.procs", cgroup);
    uint64_t pid;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (text_to_uint(line, &pid) && pid)
            vector_push(out, pid);
    DIR *listing = opendir(cgroup);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
            strcmp(entry->d_name, "..") == 0)
            continue;
        OWNED_MEMORY char *child = string_format("%s/%s", cgroup, entry->d_name);
        list_members(child, out);
    }
    closedir(listing);
}

static void add_processes_of(const id_list *ids, id_list *out)
{
    vector_each (id, ids) {
        int32_t pid = proc_process_of(*id);
        if (pid)
            vector_push(out, pid);
    }
}

void targets_list_processes(const struct targets *targets, id_list *out)
{
    add_processes_of(&targets->pids, out);
    add_processes_of(&targets->tids, out);
    if (targets->with_descendants)
        task_usage_add_descendants(out);
    OWNED_MEMORY char *cgroup = targets->cgroup ? find_cgroup(targets->cgroup) : NULL;
    if (cgroup)
        list_members(cgroup, out);
    else if (targets_are_cpus(targets))
        proc_list_ids("/proc", out);
}
