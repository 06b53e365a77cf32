#include "runtime/go_targets.h"

#include "base/text.h"
#include "elf/go_module.h"
#include "os/launch.h"

static bool is_go_program(const char *path)
{
    OWNED(image) struct image *image = NULL;
    struct go_module module;
    return path && !error_discard(image_open(path, &image)) && go_module_find(image, &module);
}

static bool has_go_task(const id_list *tasks)
{
    vector_each (id, tasks) {
        OWNED_MEMORY char *path = string_format("/proc/%d/exe", *id);
        if (is_go_program(path))
            return true;
    }
    return false;
}

bool go_is_among_targets(const struct targets *targets, char *const *command)
{
    if (!targets_are_command(targets))
        return has_go_task(&targets->pids) || has_go_task(&targets->tids);
    OWNED_MEMORY char *path = command ? launch_find_program(command[0]) : NULL;
    return is_go_program(path);
}
