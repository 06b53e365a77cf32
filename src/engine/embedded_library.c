#include "engine/embedded_library.h"

#ifdef SONDE_STATIC

#include "base/draft.h"
#include "base/embed.h"
#include "base/file.h"
#include "inprocess/sampler_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

EMBED(heap_library, HEAP_LIBRARY_FILE);

/* In one step, as other recorders may be using the file. */
static struct error *write_library(const char *path)
{
    struct span bytes = {(const uint8_t *)heap_library, heap_library_end - heap_library};
    SCOPED(mapped_file) struct mapped_file present = {0};
    if (!error_discard(mapped_file_open(&present, path)) && present.span.size == bytes.size &&
        memcmp(present.span.bytes, bytes.bytes, bytes.size) == 0)
        return NULL;
    struct draft_name draft;
    OWNED_FD int fd = draft_create(&draft, path, 0644);
    if (fd < 0)
        return error_errno("cannot write %s", path);
    struct error *error = fd_write_all(fd, bytes) && rename(draft.path, path) == 0
                              ? NULL
                              : error_errno("cannot write %s", path);
    draft_remove(&draft);
    return error;
}

/* Where libc is too old for a preloaded library, or is another, no program starts at all. */
static bool can_be_loaded(const char *path)
{
    OWNED_MEMORY char *setting = string_format("LD_PRELOAD=%s", path);
    pid_t pid;
    int status;
    return posix_spawn(&pid, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", ":", NULL},
                       (char *[]){setting, NULL}) ||
           TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || !status;
}

struct error *embedded_library_unpack(const char *name, char **path)
{
    if (strcmp(name, HEAP_LIBRARY) != 0)
        return error_new("a static agent lacks %s, which must be built for the target's C library; "
                         "allow perf events there (--prepare), or install Sonde on it",
                         name);
    OWNED_MEMORY char *own = realpath("/proc/self/exe", NULL);
    if (!own)
        return NULL;
    OWNED_MEMORY char *beside = string_format("%s-%s", own, name);
    TRY(write_library(beside));
    if (!can_be_loaded(beside))
        return error_new(
            "this machine's C library cannot load %s, which was built for glibc %d.%d: "
            "build one for it, and name that with --heap-library",
            name, __GLIBC__, __GLIBC_MINOR__);
    *path = MOVE(beside);
    return NULL;
}

#else

struct error *embedded_library_unpack(const char *name, char **path)
{
    (void)name;
    (void)path;
    return NULL;
}

#endif
