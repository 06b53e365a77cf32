#include "engine/python_command.h"

#include "base/file.h"
#include "inprocess/python_programs.h"
#include "os/launch.h"

#include <fcntl.h>
#include <fnmatch.h>

#define SEPARATORS " \t\n;&|()<>`'\"="

/* So little is looked at that a command without Python is not held up. */
enum { MAX_SCRIPT_BYTES = 16384, MAX_LOOKUPS = 24, MAX_DEPTH = 2, MAX_TARGETS = 8 };

static bool is_pythons_name(const char *word)
{
    static const char *const patterns[] = {"python*", "*.py", "pytest*", "pyenv", "uv", "uvx"};
    const char *slash = strrchr(word, '/');
    for (size_t i = 0; i < ARRAY_COUNT(patterns); i++)
        if (fnmatch(patterns[i], slash ? slash + 1 : word, 0) == 0)
            return true;
    return false;
}

static bool text_has_python(char *text, int depth, int *lookups);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static bool script_has_python(const char *name, int depth, int *lookups)
{
    OWNED_MEMORY char *path = launch_find_program(name);
    OWNED_MEMORY char *text = memory_new(MAX_SCRIPT_BYTES + 1, 1);
    OWNED_FD int fd = open(path ? path : name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return depth < MAX_DEPTH && pread(fd, text, MAX_SCRIPT_BYTES, 0) > 0 &&
           text_has_python(text, depth + 1, lookups);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool text_has_python(char *text, int depth, int *lookups)
{
    for (char *rest, *word = strtok_r(text, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (is_pythons_name(word))
            return true;
        if (*word == '-' || *word == '#' || *word == '$' || ++*lookups > MAX_LOOKUPS)
            continue;
        enum python_program kind = python_program_named(word);
        if (kind == PYTHON_PROGRAM_PYTHON ||
            ((kind == PYTHON_PROGRAM_LAUNCHER || fnmatch("*.sh", word, 0) == 0) &&
             script_has_python(word, depth, lookups)))
            return true;
    }
    return false;
}

bool python_command_is_likely(char *const *argv)
{
    enum python_program kind = python_program_named(argv[0]);
    int lookups = 0;
    for (char *const *argument = argv; kind == PYTHON_PROGRAM_LAUNCHER && *argument; argument++) {
        OWNED_MEMORY char *text = string_copy(*argument);
        if (text_has_python(text, 0, &lookups))
            return true;
    }
    return kind == PYTHON_PROGRAM_PYTHON;
}

static bool has_python(const id_list *ids)
{
    for (size_t i = 0; i < MIN(ids->count, MAX_TARGETS); i++) {
        OWNED_MEMORY char *path = string_format("/proc/%d/exe", ids->items[i]);
        if (python_program_at(path) == PYTHON_PROGRAM_PYTHON)
            return true;
    }
    return false;
}

bool python_is_among_targets(const struct targets *targets, char *const *argv)
{
    if (targets_are_tasks(targets))
        return has_python(&targets->pids) || has_python(&targets->tids);
    return argv && python_command_is_likely(argv);
}
