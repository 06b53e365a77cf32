#include "runtime/go_targets.h"

#include "base/text.h"
#include "elf/go_module.h"
#include "inprocess/python_programs.h"
#include "os/launch.h"
#include "runtime/runtimes.h"

#include <sys/stat.h>

static enum go_presence judge_program(const char *path)
{
    OWNED(image) struct image *image = NULL;
    struct go_module module;
    if (!error_discard(image_open(path, &image)) && go_module_find(image, &module))
        return GO_PRESENT;
    return python_program_at(path) == PYTHON_PROGRAM_LAUNCHER ? GO_POSSIBLE : GO_UNLIKELY;
}

/* A wrapper runs the first program among its words. What a shell or make runs, nobody can tell. */
static enum go_presence judge_command(char *const *command)
{
    static const char wrappers[] = "env time timeout nice nohup taskset numactl chrt setsid stdbuf";
    for (char *const *word = command; word && *word; word++) {
        OWNED_MEMORY char *path = launch_find_program(*word);
        struct stat status;
        if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_mode & S_IXUSR && !runtime_matches(wrappers, text_file_name(path)))
            return judge_program(path);
    }
    return GO_UNLIKELY;
}

enum go_presence go_among_targets(const struct targets *targets, char *const *command)
{
    if (targets_are_cpus(targets))
        return GO_POSSIBLE;
    if (targets_are_command(targets))
        return judge_command(command);
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(targets, &pids);
    enum go_presence most = GO_UNLIKELY;
    vector_each (pid, &pids) {
        OWNED_MEMORY char *path = string_format("/proc/%d/exe", *pid);
        enum go_presence presence = judge_program(path);
        most = MAX(most, presence);
    }
    return most;
}
