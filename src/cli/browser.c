#include "cli/browser.h"

#include "cli/cli.h"
#include "export/html.h"
#include "export/kernel_addresses.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>

#define PAGE_SUFFIX ".html"

static const char *setting(const char *variable, const char *otherwise)
{
    const char *value = getenv(variable);
    return value && *value ? value : otherwise;
}

/* The file outlives us, as a browser reads it late, and again on each reload. */
static struct error *write_private_page(struct exporter *exporter, char *path_template)
{
    OWNED_FD int fd = mkstemps(path_template, strlen(PAGE_SUFFIX));
    if (fd < 0)
        return error_errno("cannot create %s", path_template);
    FILE *out = memory_checked(fdopen(fd_move(&fd), "w"));
    OWNED(error) struct error *failure = exporter->write(exporter, out);
    failure = failure ?: cli_commit_output(out, path_template);
    fclose(out);
    if (failure)
        unlink(path_template);
    return MOVE(failure);
}

/* BROWSER is a command line, as EDITOR is. The path is an argument, and never shell text. */
static struct error *show_in_browser(char *path)
{
    const char *browser = setting("BROWSER", "xdg-open");
    OWNED_MEMORY char *script = string_format("%s \"$1\"", browser);
    pid_t pid;
    int status;
    errno = posix_spawn(&pid, "/bin/sh", NULL, NULL,
                        (char *[]){"sh", "-c", script, "sonde", path, NULL}, environ);
    if (errno || waitpid(pid, &status, 0) < 0)
        return error_errno("cannot run %s", browser);
    return status ? error_new("%s could not show %s; name a browser in BROWSER", browser, path)
                  : NULL;
}

struct error *browser_show_report(struct reading *reading, struct export_context *context)
{
    context->profile = &reading->profile;
    context->names = reading->names;
    context->summary = &reading->summary;
    OWNED(exporter) struct exporter *exporter = html_create(context);
    TRY(reading_run(reading, &exporter->sink));
    events_hide_kernel_addresses(&reading->profile);
    OWNED_MEMORY char *path =
        string_format("%s/sonde-XXXXXX" PAGE_SUFFIX, setting("TMPDIR", "/tmp"));
    TRY(write_private_page(exporter, path));
    cli_say("wrote %s", path);
    OWNED(error) struct error *damage = reading_finish(reading);
    TRY(show_in_browser(path));
    return MOVE(damage);
}
