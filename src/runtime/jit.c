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

struct jit_file {
    char *path; /* as the process sees it; NULL until it is known */
    bool is_dump;
    bool is_buffered; /* it has been seen empty, or to end within an entry */
    int fd;
    uint32_t serial; /* changes when it starts afresh */
    uint64_t size, used_size;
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
    *process = (struct jit_process){
        .jit = jit, .pid = pid, .map.fd = -1, .dump = {.is_dump = true, .fd = -1}};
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
    free(file->path);
}

static void jit_process_destroy(struct jit_process *process)
{
    file_deinit(&process->map);
    file_deinit(&process->dump);
    jit_frames_deinit(&process->frames);
    free(process);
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

static void find_file(const struct jit_process *process, struct jit_file *file,
                      struct profile *profile)
{
    OWNED_FD int fd = open_file(process, file->path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    /* An earlier process with this pid may have left it. */
    uint64_t oldest_ns = process->start_wall_ns;
    if (!oldest_ns && process->jit->is_live)
        oldest_ns = profile_number(profile, "start_wall_ns", 0);
    if (timespec_ns(status.st_mtim) + TICK_NS < oldest_ns)
        return;
    if (status.st_uid == 0 || status.st_uid == process->user) {
        file->fd = fd_move(&fd);
        return;
    }
    OWNED_MEMORY char *text =
        string_format("%s was not used: its owner is user %u, not root or user %u", file->path,
                      status.st_uid, process->user);
    profile_add_note(profile, "jit_owner", text);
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

static void read_file(const struct jit_process *process, struct jit_file *file,
                      struct profile *profile)
{
    if (file->fd < 0 && file->path)
        find_file(process, file, profile);
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return;
    /* After an exec, the new program starts the file afresh. */
    if ((uint64_t)status.st_size < file->size) {
        jit_table_deinit(&file->table);
        file->used_size = 0;
    }
    if (!file->used_size)
        file->serial = ++process->jit->last_serial;
    file->size = status.st_size;
    uint64_t now_ns = monotonic_ns();
    uint64_t age_ns = clock_ns(CLOCK_REALTIME) - timespec_ns(status.st_mtim);
    SCOPED(buffer) struct buffer block = {0};
    for (size_t room = READ_SIZE; file->used_size < file->size && room <= LARGEST_RECORD;) {
        size_t wanted = MIN(room, file->size - file->used_size);
        vector_reserve(&block, wanted);
        ssize_t got = pread(file->fd, block.items, wanted, (off_t)file->used_size);
        size_t used = add_entries(process, file, (struct span){block.items, MAX(got, 0)},
                                  age_ns < now_ns ? now_ns - age_ns : 0);
        file->used_size += used;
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
    if (process->dump.size < dump_size)
        jit_frames_deinit(&process->frames);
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
    bool is_behind = !process || (jit->is_live && monotonic_ns > process->read_ns);
    if (process && is_behind && notice_end(process))
        forget(jit, MOVE(process));
    if (!process) {
        process = jit_process_create(jit, pid);
        map_set_pointer(&jit->by_pid, (uint32_t)pid, process);
    }
    bool is_dump_new = find_dump(process, maps);
    if (is_dump_new)
        process->dump_found_ns = monotonic_ns;
    if (is_dump_new || is_behind)
        read_files(process, profile);
    return process;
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

const struct jit_symbol *jit_process_find(const struct jit_process *process, uint64_t address,
                                          uint64_t monotonic_ns)
{
    const struct jit_symbol *symbol = find_in_dump(process, address, monotonic_ns);
    if (symbol)
        return symbol;
    const struct jit_file *map = &process->map;
    if (!process->jit->is_live)
        return jit_table_find(&map->table, address, UINT64_MAX, UINT64_MAX);
    /* When a buffered entry appears says little about when it was written. */
    return map->is_buffered ? jit_table_find_timeless(&map->table, address)
                            : jit_table_find(&map->table, address, monotonic_ns, UINT64_MAX);
}

struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t now_ns,
                                struct profile *profile)
{
    struct jit_process *process = map_get_pointer(&jit->by_pid, (uint32_t)pid);
    if (process && process->read_ns < now_ns) {
        notice_end(process);
        read_files(process, profile);
    }
    return process;
}

static bool is_complete(const struct jit_process *process)
{
    return process->ended_ns && process->ended_ns <= process->read_ns;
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

/* NULL unless @p symbol is from the jitdump. */
static const struct jit_parts *parts_of(const struct jit_process *process,
                                        const struct jit_symbol *symbol)
{
    const struct jit_table *dump = &process->dump.table;
    size_t index = ((uintptr_t)symbol - (uintptr_t)dump->symbols.items) / sizeof *symbol;
    return index < dump->symbols.count ? &dump->parts.items[index] : NULL;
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
    const struct jit_file *file = parts_of(process, symbol) ? &process->dump : &process->map;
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

void jit_deinit(struct jit *jit)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&jit->by_pid, &position));)
        jit_process_destroy(map_entry_pointer(entry));
    map_deinit(&jit->by_pid);
}
