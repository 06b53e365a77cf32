#include "runtime/jit.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/proc.h"
#include "os/time_namespace.h"
#include "runtime/jit_frames.h"
#include "runtime/jitdump.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

/* Samples of a process can still be on their way for a while after it is seen to be gone. */
#define KEEP_ENDED_NS (10 * NS_PER_SECOND)
/* How long code may run before a jitdump describes it. */
#define LATEST_ENTRY_NS (100 * NS_PER_MS)
/* Files get their times from a clock that advances in ticks, as do the starts of processes. */
#define TICK_NS (20 * NS_PER_MS)

#define SHORTEST_STRETCH_NS (200 * NS_PER_MS)

enum { STDIO_BLOCK = 4096, READ_SIZE = 1 << 20, LARGEST_RECORD = 64 << 20 };
enum { TAIL_SIZE = 4096, SMALL_MAP_SIZE = 256 << 10 };

struct jit_file {
    char *path; /* as the process sees it; NULL until it is known */
    bool is_dump;
    bool is_buffered; /* it has been seen empty, or to end within an entry */
    int fd;
    uint32_t serial; /* changes when it starts afresh */
    uint64_t size, used_size, changed_wall_ns;
    uint64_t hash;      /* of what has been used of a map */
    struct buffer tail; /* the end of what has been used */
    struct jit_table table;
};

struct jit_process {
    struct jit *jit;
    int32_t pid;
    bool has_own_pids;
    uid_t user;
    uint64_t start_ticks, start_wall_ns; /* 0 for a process that was never seen alive */
    uint64_t read_ns, ended_ns;
    int64_t clock_lead_ns;                 /* of its monotonic clock over Sonde's */
    uint64_t dump_found_ns;                /* the time of a sample that had its jitdump mapped */
    uint64_t stretch_ns, first_stretch_ns; /* the latter since the jitdump last grew */
    size_t mapping_count;                  /* when they were last searched for a jitdump */
    struct jit_file map, dump;
    struct jit_frames frames;
    struct jit_file old_map; /* the table alone, for samples from before the map was rewritten */
    uint64_t rewritten_ns;
    struct jit_process *before; /* the program that it ran before its last exec, or NULL */
    uint64_t exec_ns, exec_wall_ns, first_sample_ns;
};

/* The last number on a line of /proc/PID/status, or @p otherwise. */
static int64_t last_number(const char *status, const char *label, int64_t otherwise)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab ? strtoll(tab, NULL, 10) : otherwise;
}

static struct jit_process *jit_process_create(struct jit *jit, int32_t pid)
{
    struct jit_process *process = NEW(struct jit_process);
    *process = (struct jit_process){.jit = jit,
                                    .pid = pid,
                                    .map.fd = -1,
                                    .old_map.fd = -1,
                                    .dump = {.is_dump = true, .fd = -1}};
    OWNED_MEMORY char *status = jit->is_live ? file_read_text("/proc/%d/status", pid) : NULL;
    int32_t inner_pid = (int32_t)last_number(status, "\nNSpid:", pid);
    process->has_own_pids = inner_pid != pid;
    process->user = last_number(status, "\nUid:", geteuid());
    process->map.path = string_format("/tmp/perf-%d.map", inner_pid);
    struct proc_stat stat;
    if (jit->is_live && proc_read_stat(pid, &stat)) {
        process->start_ticks = stat.start_ticks;
        process->start_wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
                                 stat.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    }
    int64_t its_ns, own_ns;
    if (jit->is_live && time_namespace_offset(pid, CLOCK_MONOTONIC, &its_ns) &&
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

static void jit_process_destroy(struct jit_process *process)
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

static bool is_complete(const struct jit_process *process)
{
    return process->ended_ns && process->ended_ns <= process->read_ns;
}

/* Anyone can put a link or a pipe under such a name in /tmp. */
static int open_under(const char *root, const char *path)
{
    OWNED_MEMORY char *whole = string_format("%s%s", root, path);
    return open(whole, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

static int open_file(const struct jit_process *process, const char *path)
{
    const struct jit *jit = process->jit;
    if (jit->is_live && !process->ended_ns) {
        OWNED_MEMORY char *root = string_format("/proc/%d/root", process->pid);
        int fd = open_under(root, path);
        /* The root of a process that is ending, or that is not ours, is out of reach. */
        if (fd >= 0 || access(root, F_OK) == 0)
            return fd;
    }
    int fd = jit->symfs ? open_under(jit->symfs, path) : -1;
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
    if (!oldest_ns && process->jit->is_live)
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

/* FNV-1a, whose result does not depend on how the bytes are split. */
static uint64_t hash_more(uint64_t hash, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ bytes.bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static void note_used(struct jit_file *file, struct span bytes)
{
    file->used_size += bytes.size;
    if (!file->is_dump)
        file->hash = hash_more(file->hash, bytes);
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
        hash = hash_more(hash, (struct span){block, size});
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
    bool is_last = process->jit->is_live && file->used_size + bytes.size == file->size;
    return jit_table_add_map(&file->table, bytes, process->read_ns,
                             is_last ? written_ns : process->read_ns);
}

static void read_file(struct jit_process *process, struct jit_file *file, struct profile *profile)
{
    bool may_be_new = file->fd < 0 || (process->jit->is_live && !is_complete(process));
    bool is_replaced = file->path && may_be_new && find_file(process, file, profile);
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return;
    if (is_replaced || is_rewritten(file, &status))
        start_afresh(process, file, monotonic_time_of(status.st_ctim));
    if (!file->used_size)
        file->serial = ++process->jit->last_serial;
    file->size = status.st_size;
    file->changed_wall_ns = timespec_ns(status.st_ctim);
    uint64_t written_ns = monotonic_time_of(status.st_mtim);
    SCOPED(buffer) struct buffer block = {0};
    for (size_t room = READ_SIZE; file->used_size < file->size && room <= LARGEST_RECORD;) {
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

static void read_files(struct jit_process *process, struct profile *profile)
{
    uint64_t now_ns = monotonic_ns();
    read_file(process, &process->map, profile);
    uint64_t dump_size = process->dump.size;
    read_file(process, &process->dump, profile);
    if (process->dump.size != dump_size)
        process->stretch_ns = process->first_stretch_ns = 0;
    process->read_ns = now_ns;
}

bool jit_is_dump_path(const char *path)
{
    return fnmatch("jit-*.dump", text_file_name(path), 0) == 0;
}

static bool find_dump(struct jit_process *process, const struct maps *maps)
{
    if (process->dump.path || process->mapping_count == maps_count(maps))
        return false;
    process->mapping_count = maps_count(maps);
    maps_each (mapping, maps) {
        if (jit_is_dump_path(mapping->binary->path)) {
            process->dump.path = string_copy(mapping->binary->path);
            return true;
        }
    }
    return false;
}

/* Returns whether another process has its pid now. */
static bool notice_end(struct jit_process *process)
{
    struct proc_stat stat;
    bool is_there = proc_read_stat(process->pid, &stat);
    bool is_another = is_there && stat.start_ticks != process->start_ticks;
    if (!process->ended_ns && (!is_there || is_another))
        process->ended_ns = monotonic_ns();
    return is_another;
}

static void forget(struct jit *jit, struct jit_process *process)
{
    map_set(&jit->by_pid, (uint32_t)process->pid, 0);
    jit_process_destroy(process);
}

static void sweep(struct jit *jit, uint64_t monotonic_ns)
{
    OWNED_VECTOR VECTOR(struct jit_process *) gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));) {
        struct jit_process *process = map_entry_pointer(entry);
        notice_end(process);
        if (process->ended_ns && process->ended_ns + KEEP_ENDED_NS < monotonic_ns)
            vector_push(&gone, process);
    }
    vector_each (process, &gone)
        forget(jit, *process);
    jit->swept_ns = monotonic_ns;
}

struct jit_process *jit_follow(struct jit *jit, int32_t pid, const struct maps *maps,
                               uint64_t monotonic_ns, struct profile *profile)
{
    if (jit->is_live && monotonic_ns > jit->swept_ns + NS_PER_SECOND)
        sweep(jit, monotonic_ns);
    struct jit_process *process = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    if (process && process->before && monotonic_ns < process->exec_ns)
        return process->before;
    bool is_behind =
        !process || !process->read_ns || (jit->is_live && monotonic_ns > process->read_ns);
    if (process && jit->is_live && is_behind && notice_end(process))
        forget(jit, MOVE(process));
    if (!process) {
        process = jit_process_create(jit, pid);
        map_set_pointer(&jit->by_pid, (uint32_t)pid, process);
    }
    if (!process->first_sample_ns)
        process->first_sample_ns = monotonic_ns;
    bool is_dump_new = find_dump(process, maps);
    if (is_dump_new)
        process->dump_found_ns = monotonic_ns;
    if (is_dump_new || is_behind)
        read_files(process, profile);
    return process;
}

void jit_note_exec(struct jit *jit, int32_t pid, uint64_t exec_ns, struct profile *profile)
{
    struct jit_process *before = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    /* Another source may have told of this exec already. */
    if (!before || !before->first_sample_ns || before->first_sample_ns > exec_ns)
        return;
    if (jit->is_live) {
        read_files(before, profile);
        before->ended_ns = before->read_ns;
    }
    jit_process_destroy(MOVE(before->before));
    struct jit_process *process = jit_process_create(jit, pid);
    process->before = before;
    process->exec_ns = exec_ns;
    if (jit->is_live)
        process->exec_wall_ns = clock_ns(CLOCK_REALTIME) - monotonic_ns() + exec_ns;
    map_set_pointer(&jit->by_pid, (uint32_t)pid, process);
}

/*
 * The header is written about when the file is mapped, so one from much later shows a clock that
 * cannot be accounted for. V8's header has another clock than its records, which then precede it.
 */
static bool is_dump_ahead(const struct jit_process *process)
{
    const struct jit_table *dump = &process->dump.table;
    int64_t lead_ns = (int64_t)(dump->created_ns - process->clock_lead_ns - process->dump_found_ns);
    return lead_ns > (int64_t)NS_PER_SECOND && dump->symbols.count &&
           dump->symbols.items[0].time_ns >= dump->created_ns;
}

/* A time by the clock of the jitdump, or 0. */
static uint64_t dump_time(const struct jit_process *process, uint64_t monotonic_ns)
{
    bool is_foreign = process->dump.table.has_foreign_times || is_dump_ahead(process);
    return monotonic_ns && !is_foreign ? monotonic_ns + process->clock_lead_ns : 0;
}

static const struct jit_symbol *find_in_dump(const struct jit_process *process, uint64_t address,
                                             uint64_t monotonic_ns)
{
    const struct jit_table *dump = &process->dump.table;
    uint64_t time_ns = dump_time(process, monotonic_ns);
    return time_ns ? jit_table_find(dump, address, time_ns, time_ns + LATEST_ENTRY_NS)
                   : jit_table_find_timeless(dump, address);
}

static const struct jit_symbol *find_in_live_map(const struct jit_file *map, uint64_t address,
                                                 uint64_t monotonic_ns)
{
    /* When a buffered entry appears says little about when it was written. */
    return map->is_buffered ? jit_table_find_timeless(&map->table, address)
                            : jit_table_find(&map->table, address, monotonic_ns, UINT64_MAX);
}

const struct jit_symbol *jit_process_find(const struct jit_process *process, uint64_t address,
                                          uint64_t monotonic_ns)
{
    const struct jit_symbol *symbol = find_in_dump(process, address, monotonic_ns);
    if (symbol)
        return symbol;
    const struct jit_file *map = &process->map;
    if (!process->jit->is_live)
        return jit_table_find(&map->table, address, UINT64_MAX, UINT64_MAX);
    if (monotonic_ns < process->rewritten_ns)
        symbol = find_in_live_map(&process->old_map, address, monotonic_ns);
    return symbol ? symbol : find_in_live_map(map, address, monotonic_ns);
}

struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t sample_ns, uint64_t now_ns,
                                struct profile *profile)
{
    struct jit_process *process = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    if (process && process->before && sample_ns < process->exec_ns)
        return process->before;
    if (process && process->read_ns < now_ns) {
        notice_end(process);
        read_files(process, profile);
    }
    return process;
}

/* A writer that buffers leaves a file of whole blocks, which mostly ends within a record. */
static bool is_dump_behind(const struct jit_process *process, uint64_t monotonic_ns)
{
    const struct jit_file *dump = &process->dump;
    size_t count = dump->table.symbols.count;
    uint64_t time_ns = dump_time(process, monotonic_ns);
    return dump->fd >= 0 && !is_complete(process) &&
           (dump->used_size < dump->size || dump->size % STDIO_BLOCK == 0) &&
           (!count || !time_ns || dump->table.symbols.items[count - 1].time_ns < time_ns);
}

static bool is_in_file(const struct jit_file *file, const struct jit_symbol *symbol)
{
    const struct jit_table *table = &file->table;
    return ((uintptr_t)symbol - (uintptr_t)table->symbols.items) / sizeof *symbol <
           table->symbols.count;
}

/* NULL unless @p symbol is from the jitdump. */
static const struct jit_parts *parts_of(const struct jit_process *process,
                                        const struct jit_symbol *symbol)
{
    const struct jit_table *dump = &process->dump.table;
    return is_in_file(&process->dump, symbol) ? &dump->parts.items[symbol - dump->symbols.items]
                                              : NULL;
}

/* Empty unless all of them are there. */
static struct span read_dump(const struct jit_process *process, uint64_t offset, size_t size,
                             struct buffer *out)
{
    vector_reserve(out, size);
    out->count =
        pread(process->dump.fd, out->items, size, (off_t)offset) == (ssize_t)size ? size : 0;
    return buffer_span(out);
}

/* The body of the record at @p offset. Empty if that is 0. */
static struct span read_record(const struct jit_process *process, uint64_t offset,
                               struct buffer *out)
{
    if (!offset)
        return (struct span){0};
    struct cursor header = cursor_over(read_dump(process, offset, JIT_RECORD_HEADER_SIZE, out));
    cursor_u32(&header);
    uint32_t size = cursor_u32(&header) - JIT_RECORD_HEADER_SIZE;
    return size <= LARGEST_RECORD ? read_dump(process, offset + JIT_RECORD_HEADER_SIZE, size, out)
                                  : (struct span){0};
}

uint64_t jit_process_symbol_id(const struct jit_process *process, const struct jit_symbol *symbol)
{
    const struct jit_file *file = is_in_file(&process->dump, symbol)  ? &process->dump
                                  : is_in_file(&process->map, symbol) ? &process->map
                                                                      : &process->old_map;
    return map_key(file->serial, symbol - file->table.symbols.items);
}

char *jit_process_position(const struct jit_process *process, const struct jit_symbol *symbol,
                           uint64_t address)
{
    const struct jit_parts *parts = parts_of(process, symbol);
    SCOPED(buffer) struct buffer record = {0};
    return parts && parts->lines
               ? jitdump_position(read_record(process, parts->lines, &record), symbol,
                                  address - symbol->start, process->dump.table.is_from_v8)
               : NULL;
}

const struct maps *jit_process_tables(struct jit_process *process, struct binary_store *store,
                                      uint64_t monotonic_ns)
{
    if (is_dump_behind(process, monotonic_ns))
        return NULL;
    const struct jit_table *dump = &process->dump.table;
    uint64_t time_ns = dump_time(process, monotonic_ns);
    /* Another source or session may have taken the tables past this sample. */
    size_t added = process->frames.symbol_count;
    if (time_ns && added && dump->symbols.items[added - 1].time_ns > time_ns)
        return NULL;
    SCOPED(buffer) struct buffer record = {0};
    for (size_t next; (next = process->frames.symbol_count) < dump->symbols.count &&
                      (!time_ns || dump->symbols.items[next].time_ns <= time_ns);)
        jit_frames_add(&process->frames, store, dump,
                       read_record(process, dump->parts.items[next].frames, &record), time_ns);
    return &process->frames.maps;
}

uint64_t jit_process_read_code(const struct jit_process *process, uint64_t address,
                               uint64_t monotonic_ns, size_t reach, struct buffer *out)
{
    const struct jit_symbol *symbol = find_in_dump(process, address, monotonic_ns);
    const struct jit_parts *parts = parts_of(process, symbol);
    if (!parts || !parts->code || is_dump_behind(process, monotonic_ns))
        return 0;
    /* Without times, code that was compiled again under its name may be either version. */
    if (!dump_time(process, monotonic_ns) &&
        symbol != jit_table_find(&process->dump.table, address, 0, UINT64_MAX))
        return 0;
    uint64_t offset = address - symbol->start, first = offset - MIN(offset, reach);
    read_dump(process, parts->code + first, MIN(offset + reach, symbol->size) - first, out);
    return symbol->start + first;
}

bool jit_process_has_dump(const struct jit_process *process)
{
    return process->dump.path;
}

uint64_t jit_process_undescribed_since(struct jit_process *process, uint64_t monotonic_ns)
{
    if (!is_dump_behind(process, monotonic_ns))
        return 0;
    if (!process->first_stretch_ns)
        process->stretch_ns = process->first_stretch_ns = monotonic_ns;
    /* Each stretch has frames of its own, so they get longer while the compiler is quiet. */
    uint64_t length_ns = (process->stretch_ns - process->first_stretch_ns) / 8;
    if (monotonic_ns > process->stretch_ns + MAX(length_ns, SHORTEST_STRETCH_NS))
        process->stretch_ns = monotonic_ns;
    return process->stretch_ns;
}

bool jit_process_final_name(const struct jit_process *process, uint64_t address, uint64_t first_ns,
                            uint64_t last_ns, bool is_last_chance, struct jit_final_name *out)
{
    if (!is_last_chance && is_dump_behind(process, last_ns))
        return false;
    const struct jit_symbol *first = find_in_dump(process, address, first_ns);
    const struct jit_symbol *last = find_in_dump(process, address, last_ns);
    /* A map that comes late does not say when an address changed hands. */
    if (!first && !last && last_ns < process->rewritten_ns)
        first = last = jit_table_find_timeless(&process->old_map.table, address);
    if (!first && !last)
        first = last = jit_table_find_timeless(&process->map.table, address);
    if (first || last)
        out->name = first && last && strcmp(first->name, last->name) == 0 ? last->name : "";
    out->symbol = first == last ? last : NULL;
    return first || last || is_last_chance || is_complete(process);
}

bool jit_process_late_map_hint(const struct jit_process *process, uint64_t address,
                               struct late_map_hint *out)
{
    *out = (struct late_map_hint){.pid = process->pid,
                                  .user = process->user,
                                  .start_wall_ns = process->start_wall_ns,
                                  .address = address};
    return process->start_wall_ns && !process->has_own_pids && !is_complete(process);
}

void jit_drop_binaries(struct jit *jit)
{
    if (jit->is_live)
        sweep(jit, monotonic_ns());
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));)
        for (struct jit_process *process = map_entry_pointer(entry); process;
             process = process->before)
            jit_frames_deinit(&process->frames);
}

void jit_deinit(struct jit *jit)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));)
        jit_process_destroy(map_entry_pointer(entry));
    map_deinit(&jit->by_pid);
}
