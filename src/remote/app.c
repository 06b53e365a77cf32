#include "remote/app.h"

#include "base/file.h"
#include "base/text.h"
#include "os/proc.h"

#include <ctype.h>
#include <sys/stat.h>

struct error *app_check_name(const char *package)
{
    bool is_valid = isalpha((unsigned char)*package);
    for (const char *at = package; *at; at++)
        is_valid &= isalnum((unsigned char)*at) || *at == '.' || *at == '_';
    return is_valid ? NULL : error_usage("'%s' is not a package such as com.example.game", package);
}

/* An app's isolated services run as other users. */
static bool may_profile(int32_t pid)
{
    OWNED_MEMORY char *path = string_format("/proc/%d", pid);
    struct stat status;
    return !geteuid() || (stat(path, &status) == 0 && status.st_uid == geteuid());
}

char *app_find_pids(const char *package)
{
    OWNED_VECTOR id_list pids = {0};
    proc_list_ids("/proc", &pids);
    struct buffer found = {0};
    size_t length = strlen(package);
    vector_each (pid, &pids) {
        OWNED_MEMORY char *name = file_read_text("/proc/%d/cmdline", *pid);
        if (name && text_starts_with(name, package) && (!name[length] || name[length] == ':') &&
            may_profile(*pid))
            buffer_put_format(&found, "%s%d", found.count ? "," : "", *pid);
    }
    return found.count ? buffer_text(&found) : NULL;
}
