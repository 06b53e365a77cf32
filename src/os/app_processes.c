#include "os/app_processes.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/stat.h>

/* Each of Android's users has a range of ids, whose last part is for isolated services. */
enum { IDS_PER_USER = 100000, FIRST_ISOLATED_ID = 90000, MAX_ANCESTORS = 64 };

bool app_processes_user(int32_t pid, uid_t *out)
{
    OWNED_MEMORY char *path = string_format("/proc/%d", pid);
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    *out = status.st_uid;
    return true;
}

static bool is_called(int32_t pid, const char *package)
{
    OWNED_MEMORY char *name = file_read_text("/proc/%d/cmdline", pid);
    size_t length = strlen(package);
    return name && text_starts_with(name, package) && (!name[length] || name[length] == ':');
}

void app_processes_list(const char *package, bool only_own, id_list *out)
{
    OWNED_VECTOR id_list pids = {0};
    proc_list_ids("/proc", &pids);
    uid_t owner;
    vector_each (pid, &pids)
        if ((!only_own || !geteuid() || (app_processes_user(*pid, &owner) && owner == geteuid())) &&
            is_called(*pid, package))
            vector_push(out, *pid);
}

static bool is_of_app(int32_t pid, const char *package, uid_t user)
{
    uid_t owner;
    return app_processes_user(pid, &owner) &&
           (owner == user || (!geteuid() && owner % IDS_PER_USER >= FIRST_ISOLATED_ID)) &&
           is_called(pid, package);
}

/* A child of init is an orphan of the app's. An app may not look at its zygote. */
static bool is_started_by_android(int32_t pid, const char *package, uid_t user)
{
    struct proc_status status;
    if (!proc_read_status(pid, pid, &status) || status.parent_pid <= 1)
        return false;
    for (int depth = 0; depth < MAX_ANCESTORS && status.parent_pid > 1; depth++) {
        if (is_of_app(status.parent_pid, package, user))
            return false;
        if (!proc_read_status(status.parent_pid, status.parent_pid, &status))
            break;
    }
    return true;
}

void app_processes_list_started(const char *package, uid_t user, id_list *out)
{
    OWNED_VECTOR id_list pids = {0};
    proc_list_ids("/proc", &pids);
    vector_each (pid, &pids)
        if (is_of_app(*pid, package, user) && is_started_by_android(*pid, package, user))
            vector_push(out, *pid);
}
