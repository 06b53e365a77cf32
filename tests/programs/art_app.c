/*
 * An app on the stand-in for ART, which does what the lines of its input say. Numbers are in hex.
 *
 *   map ADDRESS FILE [NAME]    map a file, or a copy of it in memory that has this name
 *   dex ID ADDRESS SIZE        list a dex file
 *   jit ID BYTES               list an ELF file; `zygote` does so behind the app's back
 *   remove ID
 *   run STEP...                call each from the last, and take one page fault in `touch`. A step
 *                              is jit:ADDRESS, oat:OFFSET, or FUNCTION:DEX_PC
 *   sync                       print a line
 */
#include "art_runtime.h"
#include "spin.h"

#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { CACHE = 0x30000000, CACHE_BYTES = 1 << 18, METHOD_BYTES = 64, PAGE = 4096, IDS = 1 << 14 };

static volatile char *page;
static uintptr_t thumb_bit;
static struct {
    enum list list;
    struct entry *entry;
} listed[IDS];

static char *word(void)
{
    return strtok(NULL, " :\n");
}

static uintptr_t number(void)
{
    return strtoul(word(), NULL, 16);
}

KEPT static void touch(const struct step *step __attribute__((unused)))
{
    *page = 1;
}

/* One view is for writing and one for running, as in ART. All methods have the same code. */
static void make_cache(void)
{
    uintptr_t method = (uintptr_t)dlsym(RTLD_DEFAULT, "compiled_method");
    thumb_bit = method & 1;
    int fd = memfd_create("jit-cache", 0);
    for (size_t at = 0; at < CACHE_BYTES; at += METHOD_BYTES)
        assert(write(fd, (void *)(method - thumb_bit), METHOD_BYTES) == METHOD_BYTES);
    assert(mmap((void *)CACHE, CACHE_BYTES, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, fd, 0) ==
           (void *)CACHE);
}

static void map(void)
{
    void *address = (void *)number();
    int fd = open(word(), O_RDONLY);
    size_t size = lseek(fd, 0, SEEK_END);
    const char *name = strtok(NULL, "\n");
    int mapped = name ? memfd_create(name, 0) : fd;
    assert(!name || sendfile(mapped, fd, &(off_t){0}, size) == (ssize_t)size);
    assert(mmap(address, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, mapped, 0) == address);
    close(fd);
    close(mapped);
}

static void add(enum list list)
{
    size_t id = number();
    listed[id].list = list;
    if (list == DEX) {
        const void *file = (void *)number();
        listed[id].entry = art_add(list, file, number());
        return;
    }
    char *text = word() ?: "";
    size_t size = strlen(text) / 2;
    for (size_t i = 0; i < size; i++)
        text[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    listed[id].entry = art_add(list, size ? text : NULL, size);
}

KEPT static void run(uintptr_t oat)
{
    struct step steps[32], *step = steps + 1;
    for (const char *kind; (kind = word()); step++) {
        uintptr_t value = number();
        if (strcmp(kind, "jit") == 0 || strcmp(kind, "oat") == 0)
            *step = (struct step){(void *)(value + (*kind == 'o' ? oat : 0) + thumb_bit)};
        else
            *step = (struct step){dlsym(RTLD_DEFAULT, kind), value};
    }
    step->run = touch;
    art_quick_invoke_stub(steps);
    madvise((void *)page, PAGE, MADV_DONTNEED);
}

int main(int count, char **arguments)
{
    uintptr_t oat = count > 1 ? (uintptr_t)dlsym(dlopen(arguments[1], RTLD_NOW), "oatdata") : 0;
    page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    make_cache();
    /* From now on, the fault in `touch` is never one for its code. */
    (void)*(const volatile char *)touch;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        const char *command = strtok(line, " \n");
        if (strcmp(command, "map") == 0) {
            map();
        } else if (strcmp(command, "run") == 0) {
            run(oat & ~thumb_bit);
        } else if (strcmp(command, "remove") == 0) {
            size_t id = number();
            art_remove(listed[id].list, listed[id].entry);
        } else if (strcmp(command, "sync") == 0) {
            assert(write(1, "\n", 1) == 1);
        } else {
            add(*command == 'd' ? DEX : *command == 'j' ? JIT : ZYGOTE);
        }
    }
    return 0;
}
