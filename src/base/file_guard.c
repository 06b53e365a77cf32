#include "base/file_guard.h"

#include "base/hash.h"
#include "base/map.h"

#include <fcntl.h>
#include <pthread.h>

enum { MAX_MAGIC_SIZE = 16 };

static const struct {
    const char *magic;
    enum file_kind kind;
} magics[] = {
    {"\x89SONDE\r\n", FILE_RECORDING},   {"PERFILE2", FILE_PERF_RECORDING},
    {"2ELIFREP", FILE_PERF_RECORDING},   {"PERFFILE", FILE_PERF_RECORDING},
    {"SIMPLEPERF", FILE_PERF_RECORDING}, {"SONDERCH", FILE_REACH_DUMP},
    {"\177ELF", FILE_PROGRAM},
};

/* These belong to the process, so that no command can forget to pass an input on. */
static struct map inputs;
static pthread_mutex_t inputs_lock = PTHREAD_MUTEX_INITIALIZER;

enum file_kind file_kind_of(struct span head)
{
    for (size_t i = 0; i < ARRAY_COUNT(magics); i++)
        if (span_starts_with(head, magics[i].magic, strlen(magics[i].magic)))
            return magics[i].kind;
    return FILE_OTHER;
}

enum file_kind file_kind_of_fd(int fd)
{
    uint8_t head[MAX_MAGIC_SIZE];
    ssize_t size = pread(fd, head, sizeof head, 0);
    return file_kind_of((struct span){head, MAX(size, 0)});
}

static uint64_t key_of(const struct stat *status)
{
    return hash_mix(status->st_dev) ^ status->st_ino;
}

void file_guard_add_input(const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return;
    pthread_mutex_lock(&inputs_lock);
    map_set(&inputs, key_of(status), true);
    pthread_mutex_unlock(&inputs_lock);
}

void file_guard_add_command(char *const *command)
{
    struct stat status;
    if (command && strchr(command[0], '/') && stat(command[0], &status) == 0)
        file_guard_add_input(&status);
}

struct error *file_guard_check_input(const char *path, const struct stat *status)
{
    pthread_mutex_lock(&inputs_lock);
    bool is_input = map_get(&inputs, key_of(status));
    pthread_mutex_unlock(&inputs_lock);
    return is_input ? error_usage("%s is an input, and would be overwritten", path) : NULL;
}

struct error *file_guard_check(const char *path)
{
    static const char *const nouns[] = {[FILE_RECORDING] = "recording",
                                        [FILE_PERF_RECORDING] = "recording",
                                        [FILE_REACH_DUMP] = "reach dump",
                                        [FILE_PROGRAM] = "program"};
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    TRY(file_guard_check_input(path, &status));
    if (!status.st_size)
        return NULL;
    OWNED_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot tell whether %s is a recording", path);
    enum file_kind kind = file_kind_of_fd(fd);
    if (kind == FILE_OTHER)
        return NULL;
    return error_usage("%s is a %s, and would be overwritten; name another file, or remove it",
                       path, nouns[kind]);
}
