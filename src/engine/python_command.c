#include "engine/python_command.h"

#include "base/file.h"
#include "base/map.h"
#include "inprocess/python_programs.h"
#include "os/launch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <xxhash.h>

#define SEPARATORS " \t;&|()<>`'\"=@{}"

/* So little is looked at that a command without Python is not held up. */
enum { MAX_SCRIPT_BYTES = 1 << 16, MAX_LOOKUPS = 64, MAX_DEPTH = 3, MAX_TARGETS = 8 };

static const char *const pythons[] = {"python*", "PYTHON", "$PYTHON", "*.py", "pytest*",
                                      "pyenv",   "uv",     "uvx",     NULL};
static const char *const makes[] = {"make", "gmake", "ninja", NULL};
static const char *const scripts[] = {"*.sh", "*.mk", NULL};
static const char *const words_before_script[] = {"sh", "?sh", "?ash", "-[efx]", NULL};

static bool matches(const char *word, const char *const *patterns)
{
    const char *slash = strrchr(word, '/');
    while (*patterns && fnmatch(*patterns, slash ? slash + 1 : word, 0) != 0)
        patterns++;
    return *patterns;
}

static bool text_has_python(char *text, int depth, struct map *looked_up);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static bool script_has_python(const char *path, int depth, struct map *looked_up)
{
    /* To open a FIFO or a device can have effects. */
    struct stat status;
    if (depth >= MAX_DEPTH || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    OWNED_MEMORY char *text = memory_new(MAX_SCRIPT_BYTES + 1, 1);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return pread(fd, text, MAX_SCRIPT_BYTES, 0) > 0 && text_has_python(text, depth + 1, looked_up);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool makefile_has_python(const char *folder, int depth, struct map *looked_up)
{
    static const char *const names[] = {"GNUmakefile", "makefile", "Makefile", "build.ninja"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        OWNED_MEMORY char *path = string_format("%s/%s", folder, names[i]);
        if (script_has_python(path, depth, looked_up))
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool word_leads_to_python(const char *word, int depth, struct map *looked_up)
{
    if (matches(word, pythons))
        return true;
    uint64_t key = XXH3_64bits(word, strlen(word));
    if (*word == '-' || *word == '$' || looked_up->count >= MAX_LOOKUPS || map_get(looked_up, key))
        return false;
    map_set(looked_up, key, true);
    enum python_program kind = python_program_named(word);
    if (kind != PYTHON_PROGRAM_LAUNCHER)
        return kind == PYTHON_PROGRAM_PYTHON ||
               (matches(word, scripts) && script_has_python(word, depth, looked_up));
    if (matches(word, makes))
        return makefile_has_python(".", depth, looked_up);
    OWNED_MEMORY char *path = launch_find_program(word);
    return path && script_has_python(path, depth, looked_up);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool text_has_python(char *text, int depth, struct map *looked_up)
{
    for (char *line; (line = strsep(&text, "\n"));)
        for (char *rest, *word = strtok_r(line, SEPARATORS, &rest); word && *word != '#';
             word = strtok_r(NULL, SEPARATORS, &rest))
            if (word_leads_to_python(word, depth, looked_up))
                return true;
    return false;
}

/* As in `sh FILE`, `make -f FILE` and `make -C FOLDER`. */
static bool operand_has_python(const char *before, const char *operand, struct map *looked_up)
{
    return strcmp(before, "-C") == 0
               ? makefile_has_python(operand, 0, looked_up)
               : matches(before, words_before_script) && script_has_python(operand, 0, looked_up);
}

bool python_command_is_likely(char *const *argv)
{
    enum python_program kind = python_program_named(argv[0]);
    SCOPED(map) struct map looked_up = {0};
    for (char *const *argument = argv; kind == PYTHON_PROGRAM_LAUNCHER && *argument; argument++) {
        OWNED_MEMORY char *text = string_copy(*argument);
        if (text_has_python(text, 0, &looked_up) ||
            (argument > argv && operand_has_python(argument[-1], *argument, &looked_up)))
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
