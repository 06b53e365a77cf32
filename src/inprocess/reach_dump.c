#include "inprocess/reach_dump.h"

#include "inprocess/machine.h"
#include "inprocess/reach_format.h"
#include "inprocess/thread_timer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum { LONGEST_NUMBER = 10, FIXED_PARTS = 256 };

struct dump_run sonde_dump_new_run(void)
{
    struct dump_run run = {.started_wall_ns = read_clock_ns(CLOCK_REALTIME), .pid = getpid()};
    /* Containers share pids and clocks, but not the addresses that they were given at random. */
    uint64_t unique[] = {run.started_wall_ns, run.pid, (uintptr_t)&run, getauxval(AT_PHDR)};
    run.id = reach_hash(REACH_HASH_SEED, (const uint8_t *)unique, sizeof unique);
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *slash = path ? strrchr(path, '/') : NULL;
    snprintf(run.name, sizeof run.name, "%s", slash ? slash + 1 : path ? path : "process");
    return run;
}

static uint8_t *put_fixed(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *at++ = value >> 8 * i;
    return at;
}

static uint8_t *put_number(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    return at;
}

static uint8_t *put_bytes(uint8_t *at, const void *bytes, size_t size)
{
    memcpy(at, bytes, size);
    return at + size;
}

/* Chunks are written from their content on: this adds the header once the size is known. */
static uint8_t *close_chunk(uint8_t *start, enum reach_chunk type, uint8_t *end)
{
    put_fixed(put_fixed(start, type, 4), end - start - 8, 4);
    return end;
}

static uint8_t *put_run(uint8_t *start, const struct dump_run *run,
                        const struct sonde_reach_snapshot *snapshot)
{
    uint8_t *at = put_fixed(start + 8, run->id, 8);
    at = put_fixed(at, run->started_wall_ns, 8);
    at = put_number(at, REACH_FROM_LIBRARY);
    at = put_number(at, run->pid);
    at = put_number(at, snapshot->samples);
    at = put_number(at, snapshot->unplaced);
    return close_chunk(start, REACH_CHUNK_RUN, put_bytes(at, run->name, strlen(run->name) + 1));
}

static uint8_t *put_module(uint8_t *start, const struct sonde_reach_module *module)
{
    uint8_t *at = put_number(start + 8, NATIVE_MACHINE);
    if (module->build_id_size) {
        at = put_number(put_number(at, REACH_ID_BUILD_ID), module->build_id_size);
        at = put_bytes(at, module->build_id, module->build_id_size);
    } else {
        at = put_fixed(put_number(put_number(at, REACH_ID_SEGMENT_HASH), 8), module->code_hash, 8);
    }
    at = put_bytes(at, module->path, strlen(module->path) + 1);
    return close_chunk(start, REACH_CHUNK_MODULE, at);
}

static uint8_t *put_addresses(uint8_t *start, size_t index, const struct sonde_reach_module *module)
{
    uint8_t *at = put_number(put_number(start + 8, index), module->address_count);
    for (size_t i = 0; i < module->address_count; i++)
        at = put_number(at, module->addresses[i] - (i ? module->addresses[i - 1] : 0));
    return close_chunk(start, REACH_CHUNK_SAMPLED, at);
}

static uint8_t *encode(const struct dump_run *run, const struct sonde_reach_snapshot *snapshot,
                       size_t *size)
{
    size_t room = FIXED_PARTS;
    for (size_t i = 0; i < snapshot->module_count; i++)
        room += FIXED_PARTS + strlen(snapshot->modules[i]->path) +
                snapshot->modules[i]->address_count * LONGEST_NUMBER;
    uint8_t *bytes = malloc(room);
    if (!bytes)
        return NULL;
    uint8_t *at = put_fixed(put_bytes(bytes, REACH_MAGIC, REACH_MAGIC_SIZE), REACH_VERSION, 4);
    at = put_run(at, run, snapshot);
    for (size_t i = 0; i < snapshot->module_count; i++)
        at = put_addresses(put_module(at, snapshot->modules[i]), i, snapshot->modules[i]);
    *size = put_fixed(at, reach_hash(REACH_HASH_SEED, bytes, at - bytes), 8) - bytes;
    return bytes;
}

static int write_new_file(const char *path, const uint8_t *bytes, size_t size)
{
    /* A write beyond the limit would kill the program, with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return EFBIG;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return errno;
    int code = 0;
    for (size_t done = 0; done < size && !code;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            code = errno;
    }
    return close(fd) < 0 && !code ? errno : code;
}

int sonde_dump_write(const char *path, const struct dump_run *run,
                     const struct sonde_reach_snapshot *snapshot)
{
    size_t size;
    char *draft;
    uint8_t *bytes = encode(run, snapshot, &size);
    if (!bytes || asprintf(&draft, "%s.%016llx.tmp", path, (unsigned long long)run->id) < 0) {
        free(bytes);
        return ENOMEM;
    }
    int code = write_new_file(draft, bytes, size);
    if (!code && rename(draft, path) < 0)
        code = errno;
    if (code)
        unlink(draft);
    free(draft);
    free(bytes);
    return code;
}
