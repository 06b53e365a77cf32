/*
 * Preloaded, it numbers a program's allocations and mappings from 1. Its children are left alone.
 *
 *   FAIL_FROM, FAIL_UNTIL  those from the one number to the other fail
 *   PLACES_FILE            gets the number of the first that is made in each place, a line each
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *ptr, size_t size);

/* A place is the innermost frames: two of this file's, and then the program's. */
enum { PLACE_FRAMES = 4, PLACE_SLOTS = 65521 };

struct place {
    uintptr_t hash;
    int frames;
};

static long fail_from, fail_until;
static atomic_long count;
static int places_fd = -1;
static pid_t owner;

__attribute__((constructor)) static void start(void)
{
    fail_from = atol(getenv("FAIL_FROM") ?: "0");
    fail_until = atol(getenv("FAIL_UNTIL") ?: "0");
    if (getenv("PLACES_FILE"))
        places_fd = open(getenv("PLACES_FILE"), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    unsetenv("LD_PRELOAD");
    owner = getpid();
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context)
{
    struct place *place = context;
    place->hash = place->hash * 1000003 + _Unwind_GetIP(frame);
    return ++place->frames < PLACE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

__attribute__((noinline)) static bool fails(void)
{
    static atomic_bool is_known[PLACE_SLOTS];
    if (getpid() != owner)
        return false;
    long number = ++count;
    if (places_fd >= 0) {
        struct place place = {0};
        char line[32];
        _Unwind_Backtrace(add_frame, &place);
        if (!atomic_exchange(&is_known[place.hash % PLACE_SLOTS], true) &&
            write(places_fd, line, snprintf(line, sizeof line, "%ld\n", number)) < 0)
            abort();
    }
    if (number < fail_from || number > fail_until)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails() ? NULL : __libc_realloc(ptr, size);
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
    __typeof__(mmap64) *next = dlsym(RTLD_NEXT, "mmap64");
    return fails() ? MAP_FAILED : next(addr, len, prot, flags, fd, offset);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return mmap64(addr, len, prot, flags, fd, offset);
}
