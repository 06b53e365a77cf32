#include "remote/app.h"

#include "base/file.h"
#include "os/app_processes.h"
#include "remote/android_tools.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

struct error *app_check_name(const char *package)
{
    bool is_valid = isalpha((unsigned char)*package);
    for (const char *at = package; *at; at++)
        is_valid &= isalnum((unsigned char)*at) || *at == '.' || *at == '_';
    return is_valid ? NULL : error_usage("'%s' is not a package such as com.example.game", package);
}

char *app_find_pids(const char *package, bool only_own)
{
    OWNED_VECTOR id_list pids = {0};
    app_processes_list(package, only_own, &pids);
    struct buffer found = {0};
    vector_each (pid, &pids)
        buffer_put_format(&found, "%s%d", found.count ? "," : "", *pid);
    return found.count ? buffer_text(&found) : NULL;
}

/* Both tools can fail with status 0, and say so among their usual lines. */
static const char start_script[] =
    "read -r go && command -v cmd >/dev/null && command -v am >/dev/null || exit\n"
    "intent='-a android.intent.action.MAIN -c android.intent.category.LAUNCHER'\n"
    "for last in $(cmd package resolve-activity --brief $intent \"$1\"); do :; done\n"
    "case $last in\n"
    "\"$1\"/*) said=$(am start $intent -n \"$last\" 2>&1) &&\n"
    "  case $said in *Error[:\\ ]*) false;; esac || echo \"cannot start $1:\" $said;;\n"
    "*) echo \"$1 has no activity for the launcher, so start it yourself\";;\n"
    "esac";

struct error *app_starter_init(struct app_starter *starter, const char *package)
{
    int request[2], report[2];
    if (pipe2(request, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    OWNED_FD int input = request[0];
    starter->request_fd = request[1];
    if (pipe2(report, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    OWNED_FD int output = report[1];
    starter->report_fd = report[0];
    const char *argv[] = {"sh", "-c", start_script, "sh", package, NULL};
    return android_tool_start(argv, input, output) ? NULL : error_errno("cannot run sh");
}

void app_starter_request(struct app_starter *starter)
{
    if (starter->request_fd >= 0)
        fd_write_all(starter->request_fd, (struct span){(const uint8_t *)"\n", 1});
    fd_cleanup(&starter->request_fd);
}

char *app_starter_read_report(struct app_starter *starter)
{
    char text[PIPE_BUF] = "";
    if (read(starter->report_fd, text, sizeof text - 1) <= 0)
        fd_cleanup(&starter->report_fd);
    text[strcspn(text, "\n")] = 0;
    return *text ? string_copy(text) : NULL;
}

void app_starter_deinit(struct app_starter *starter)
{
    fd_cleanup(&starter->request_fd);
    fd_cleanup(&starter->report_fd);
}
