#include "remote/android_tools.h"

#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_BYTES = 4096 };

pid_t android_tool_start(const char *const *argv, int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = code;
    return code ? 0 : pid;
}

/* Without the white space at its end; NULL if the tool is absent or failed. */
static char *android_tool_output(const char *const *argv)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    OWNED_FD int output = ends[0], nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t pid = android_tool_start(argv, nothing, ends[1]);
    close(ends[1]);
    if (!pid)
        return NULL;
    OWNED_MEMORY char *text = memory_new(MAX_OUTPUT_BYTES + 1, 1);
    ssize_t size = fd_read_full(output, (uint8_t *)text, MAX_OUTPUT_BYTES);
    fd_cleanup(&output);
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        text[--size] = 0;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && !status ? MOVE(text) : NULL;
}

char *android_property(const char *name)
{
    return android_tool_output((const char *[]){"getprop", name, NULL});
}

bool android_set_property(const char *name, const char *value)
{
    OWNED_MEMORY char *output = android_tool_output((const char *[]){"setprop", name, value, NULL});
    return output != NULL;
}
