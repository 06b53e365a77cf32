/*
 * Puts the function `first`, and then `second`, at one address, and describes them in a perf map or
 * a jitdump. Each has its own caller, which tells what its samples must be named.
 *   toy_jit map|dump [buffered|memfd|art|stay|foreign]
 */
#include "recorder.h"
#include "spin.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static uint8_t *memory;
static FILE *file;
static bool is_dump, is_buffered;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void describe(const char *name)
{
    static uint64_t index;
    uint64_t at = (uintptr_t)memory, size = 56 + strlen(name) + 1 + sizeof code, pid = getpid();
    uint64_t load[] = {size << 32, now_ns(), pid << 32 | pid, at, at, sizeof code, index++};
    if (is_dump) {
        fwrite(load, sizeof load, 1, file);
        fwrite(name, strlen(name) + 1, 1, file);
        fwrite(code, sizeof code, 1, file);
    } else {
        fprintf(file, "%lx %zx %s\n", (unsigned long)at, sizeof code, name);
    }
    if (!is_buffered)
        fflush(file);
}

static KEPT void run_first(void)
{
    while (thread_seconds() < 0.08)
        ((void (*)(long))memory)(200000);
}

static KEPT void run_second(void)
{
    while (thread_seconds() < 0.15)
        ((void (*)(long))memory)(200000);
}

static bool open_file(void)
{
    char path[64];
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    puts(path);
    file = fopen(path, "w+");
    if (!file || !is_dump)
        return file;
    /* As in V8, the time in the header is in microseconds of the wall clock. */
    uint64_t header[] = {0x14a695444, UINT64_C(62) << 32 | 40, (uint64_t)getpid() << 32,
                         time(NULL) * UINT64_C(1000000), 0};
    fwrite(header, sizeof header, 1, file);
    return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED;
}

int main(int count, char **words)
{
    const char *habit = count > 2 ? words[2] : "";
    is_dump = count > 1 && strcmp(words[1], "dump") == 0;
    is_buffered = strcmp(habit, "buffered") == 0;
    int fd = strcmp(habit, "memfd") == 0 ? memfd_create("code", 0)
             : strcmp(habit, "art") == 0 ? memfd_create("jit-cache", 0)
                                         : -1;
    if (!open_file() || (fd >= 0 && ftruncate(fd, PAGE)) ||
        (strcmp(habit, "foreign") == 0 && fchown(fileno(file), 12345, 12345)))
        return 1;
    memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    memcpy(memory, code, sizeof code);
    describe("first");
    run_first();
    /* A map has no times but that of the file, whose clock advances in ticks. */
    usleep(is_buffered ? 300000 : 30000);
    describe("second of two");
    run_second();
    if (strcmp(habit, "stay") == 0 || (is_buffered && !is_dump))
        wait_for_recorder();
    return 0;
}
