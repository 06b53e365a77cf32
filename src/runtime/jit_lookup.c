#include "runtime/jit_lookup.h"

#include "base/clock.h"
#include "runtime/jitdump.h"

/* How long code may run before a jitdump describes it. */
#define LATEST_ENTRY_NS (100 * NS_PER_MS)
#define SHORTEST_STRETCH_NS (200 * NS_PER_MS)

enum { STDIO_BLOCK = 4096 };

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
    if (!process->origin->is_live)
        return jit_table_find(&map->table, address, UINT64_MAX, UINT64_MAX);
    if (monotonic_ns < process->rewritten_ns)
        symbol = find_in_live_map(&process->old_map, address, monotonic_ns);
    return symbol ? symbol : find_in_live_map(map, address, monotonic_ns);
}

/* A writer that buffers leaves a file of whole blocks, which mostly ends within a record. */
static bool is_dump_behind(const struct jit_process *process, uint64_t monotonic_ns)
{
    const struct jit_file *dump = &process->dump;
    size_t count = dump->table.symbols.count;
    uint64_t time_ns = dump_time(process, monotonic_ns);
    return dump->fd >= 0 && !jit_process_is_complete(process) &&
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
    return size <= JIT_LARGEST_RECORD
               ? read_dump(process, offset + JIT_RECORD_HEADER_SIZE, size, out)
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
    return first || last || is_last_chance || jit_process_is_complete(process);
}

bool jit_process_late_map_hint(const struct jit_process *process, uint64_t address,
                               struct late_map_hint *out)
{
    *out = (struct late_map_hint){.pid = process->pid,
                                  .user = process->user,
                                  .start_wall_ns = process->start_wall_ns,
                                  .address = address};
    return process->start_wall_ns && !process->has_own_pids && !jit_process_is_complete(process);
}
