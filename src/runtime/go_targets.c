#include "runtime/go_targets.h"

#include "base/text.h"
#include "elf/go_module.h"
#include "inprocess/python_programs.h"
#include "os/launch.h"

static enum go_presence judge_program(const char *path)
{
    OWNED(image) struct image *image = NULL;
    struct go_module module;
    if (!path)
        return GO_UNLIKELY;
    if (!error_discard(image_open(path, &image)) && go_module_find(image, &module))
        return GO_PRESENT;
    return python_program_at(path) == PYTHON_PROGRAM_LAUNCHER ? GO_POSSIBLE : GO_UNLIKELY;
}

enum go_presence go_among_targets(const struct targets *targets, char *const *command)
{
    if (targets_are_cpus(targets))
        return GO_POSSIBLE;
    if (targets_are_command(targets)) {
        OWNED_MEMORY char *path = command ? launch_find_program(command[0]) : NULL;
        return judge_program(path);
    }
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
