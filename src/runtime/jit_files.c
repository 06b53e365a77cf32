#include "runtime/jit_files.h"

#include "base/clock.h"
#include "inprocess/reach_format.h"
#include "os/proc.h"
#include "os/time_namespace.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Files get their times from a clock that advances in ticks, as do the starts of processes. */
#define TICK_NS (20 * NS_PER_MS)

enum { READ_SIZE = 1 << 20, TAIL_SIZE = 4096, SMALL_MAP_SIZE = 256 << 10 };

/* The last number on a line of /proc/PID/status, or @p otherwise. */
static int64_t last_number(const char *status, const char *label, int64_t otherwise)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab ? strtoll(tab, NULL, 10) : otherwise;
}

struct jit_process *jit_process_create(struct jit_origin *origin, int32_t pid)
{
    struct jit_process *process = NEW(struct jit_process);
    *process = (struct jit_process){.origin = origin,
                                    .pid = pid,
                                    .map.fd = -1,
                                    .old_map.fd = -1,
                                    .dump = {.is_dump = true, .fd = -1}};
    OWNED_MEMORY char *status = origin->is_live ? file_read_text("/proc/%d/status", pid) : NULL;
    int32_t inner_pid = (int32_t)last_number(status, "\nNSpid:", pid);
    process->has_own_pids = inner_pid != pid;
    process->user = last_number(status, "\nUid:", geteuid());
    process->map.path = string_format("/tmp/perf-%d.map", inner_pid);
    struct proc_stat stat;
    if (origin->is_live && proc_read_stat(pid, &stat)) {
        process->start_ticks = stat.start_ticks;
        process->start_wall_ns =
            wall_ns_of(CLOCK_BOOTTIME, stat.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK)));
    }
    int64_t its_ns, own_ns;
    if (origin->is_live && time_namespace_offset(pid, CLOCK_MONOTONIC, &its_ns) &&
        time_namespace_offset(0, CLOCK_MONOTONIC, &own_ns))
        process->clock_lead_ns = its_ns - own_ns;
    return process;
}

static void file_deinit(struct jit_file *file)
{
    fd_cleanup(&file->fd);
    jit_table_deinit(&file->table);
    buffer_deinit(&file->tail);
    free(file->path);
}

void jit_process_destroy(struct jit_process *process)
{
    while (process) {
        struct jit_process *before = process->before;
        file_deinit(&process->map);
        file_deinit(&process->old_map);
        file_deinit(&process->dump);
        jit_frames_deinit(&process->frames);
        free(process);
        process = before;
    }
}

/* Anyone can put a link or a pipe under such a name in /tmp. */
static int open_under(const char *root, const char *path)
{
    OWNED_MEMORY char *whole = string_format("%s%s", root, path);
    return open(whole, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

static int open_file(const struct jit_process *process, const char *path)
{
    const struct jit_origin *origin = process->origin;
    if (origin->is_live && !process->ended_ns) {
        OWNED_MEMORY char *root = string_format("/proc/%d/root", process->pid);
        int fd = open_under(root, path);
        /* The root of a process that is ending, or that is not ours, is out of reach. */
        if (fd >= 0 || access(root, F_OK) == 0)
            return fd;
    }
    int fd = origin->symfs ? open_under(origin->symfs, path) : -1;
    return fd >= 0 || process->has_own_pids ? fd : open_under("", path);
}

/* Returns whether the path now leads to another file than the one that was open. */
static bool find_file(const struct jit_process *process, struct jit_file *file,
                      struct profile *profile)
{
    OWNED_FD int fd = open_file(process, file->path);
    struct stat status, known;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    bool was_open = file->fd >= 0 && fstat(file->fd, &known) == 0;
    if (was_open && known.st_dev == status.st_dev && known.st_ino == status.st_ino)
        return false;
    /* An earlier process or program with this pid may have left it. */
    uint64_t oldest_ns = MAX(process->start_wall_ns, process->exec_wall_ns);
    if (!oldest_ns && process->origin->is_live)
        oldest_ns = profile_number(profile, "start_wall_ns", 0);
    if (timespec_ns(status.st_mtim) + TICK_NS < oldest_ns)
        return false;
    if (status.st_uid == 0 || status.st_uid == process->user) {
        fd_cleanup(&file->fd);
        file->fd = fd_move(&fd);
        return was_open;
    }
    OWNED_MEMORY char *text =
        string_format("%s was not used: its owner is user %u, not root or user %u", file->path,
                      status.st_uid, process->user);
    profile_add_note(profile, "jit_owner", text);
    return false;
}

static void note_used(struct jit_file *file, struct span bytes)
{
    file->used_size += bytes.size;
    if (!file->is_dump)
        file->hash = reach_hash(file->hash, bytes.bytes, bytes.size);
    struct buffer *tail = &file->tail;
    size_t added = MIN(bytes.size, TAIL_SIZE), kept = MIN(tail->count, TAIL_SIZE - added);
    if (kept)
        memmove(tail->items, tail->items + tail->count - kept, kept);
    tail->count = kept;
    if (added)
        buffer_put(tail, bytes.bytes + bytes.size - added, added);
}

static bool has_same_hash(const struct jit_file *file)
{
    uint8_t block[4 * TAIL_SIZE];
    uint64_t hash = 0;
    for (uint64_t at = 0; at < file->used_size; at += sizeof block) {
        size_t size = MIN(sizeof block, file->used_size - at);
        if (pread(file->fd, block, size, (off_t)at) != (ssize_t)size)
            return false;
        hash = reach_hash(hash, block, size);
    }
    return hash == file->hash;
}

/*
 * Whether what has been used is no longer there. Of a large map that grows, only the end is
 * compared, which a rewrite all but surely moves. A jitdump has times there.
 */
static bool is_rewritten(const struct jit_file *file, const struct stat *status)
{
    uint64_t size = status->st_size;
    if (size < file->size)
        return true;
    if (!file->used_size)
        return false;
    uint8_t tail[TAIL_SIZE];
    size_t count = file->tail.count;
    if (pread(file->fd, tail, count, (off_t)(file->used_size - count)) != (ssize_t)count ||
        memcmp(tail, file->tail.items, count) != 0)
        return true;
    bool has_grown = size > file->size;
    bool is_suspect = has_grown ? file->used_size <= SMALL_MAP_SIZE
                                : timespec_ns(status->st_ctim) != file->changed_wall_ns;
    return !file->is_dump && is_suspect && !has_same_hash(file);
}

static void start_afresh(struct jit_process *process, struct jit_file *file, uint64_t changed_ns)
{
    if (file->is_dump) {
        jit_frames_deinit(&process->frames);
        process->stretch_ns = process->first_stretch_ns = 0;
    } else if (file->table.symbols.count) {
        file_deinit(&process->old_map);
        process->old_map = (struct jit_file){.fd = -1,
                                             .is_buffered = file->is_buffered,
                                             .serial = file->serial,
                                             .table = file->table};
        process->rewritten_ns = MAX(changed_ns, process->read_ns);
        file->table = (struct jit_table){0};
    }
    jit_table_deinit(&file->table);
    file->used_size = file->hash = file->tail.count = 0;
}

/* A file's time by the monotonic clock, or 0. */
static uint64_t monotonic_time_of(struct timespec wall)
{
    uint64_t now_ns = monotonic_ns(), age_ns = clock_ns(CLOCK_REALTIME) - timespec_ns(wall);
    return age_ns < now_ns ? now_ns - age_ns : 0;
}

/* Returns how many of the @p bytes, which come next in the file, were whole entries. */
static size_t add_entries(const struct jit_process *process, struct jit_file *file,
                          struct span bytes, uint64_t written_ns)
{
    if (file->is_dump)
        return jit_table_add_dump(&file->table, bytes);
    bool is_last = process->origin->is_live && file->used_size + bytes.size == file->size;
    return jit_table_add_map(&file->table, bytes, process->read_ns,
                             is_last ? written_ns : process->read_ns);
}

static void read_file(struct jit_process *process, struct jit_file *file, struct profile *profile)
{
    bool may_be_new =
        file->fd < 0 || (process->origin->is_live && !jit_process_is_complete(process));
    bool is_replaced = file->path && may_be_new && find_file(process, file, profile);
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return;
    if (is_replaced || is_rewritten(file, &status))
        start_afresh(process, file, monotonic_time_of(status.st_ctim));
    if (!file->used_size)
        file->serial = ++process->origin->last_serial;
    file->size = status.st_size;
    file->changed_wall_ns = timespec_ns(status.st_ctim);
    uint64_t written_ns = monotonic_time_of(status.st_mtim);
    SCOPED(buffer) struct buffer block = {0};
    for (size_t room = READ_SIZE; file->used_size < file->size && room <= JIT_LARGEST_RECORD;) {
        size_t wanted = MIN(room, file->size - file->used_size);
        vector_reserve(&block, wanted);
        ssize_t got = pread(file->fd, block.items, wanted, (off_t)file->used_size);
        size_t used =
            add_entries(process, file, (struct span){block.items, MAX(got, 0)}, written_ns);
        note_used(file, (struct span){block.items, used});
        if (!used && wanted < room)
            break;
        room *= used ? 1 : 4;
    }
    file->is_buffered |= !file->size || file->used_size < file->size;
}

void jit_process_read_files(struct jit_process *process, struct profile *profile)
{
    uint64_t now_ns = monotonic_ns();
    read_file(process, &process->map, profile);
    uint64_t dump_size = process->dump.size;
    read_file(process, &process->dump, profile);
    if (process->dump.size != dump_size)
        process->stretch_ns = process->first_stretch_ns = 0;
    process->read_ns = now_ns;
}
