#include "binary/cached_symbols.h"

#include "base/hash.h"

static struct cache_key key_of(struct symbol_sources sources)
{
    const struct image *own = sources.own, *debug = sources.debug;
    if (!(own || debug) || (own && !own->fingerprint) || (debug && !debug->fingerprint))
        return (struct cache_key){0};
    return (struct cache_key){.kind = "symbols",
                              .build_id = (own ? own : debug)->build_id,
                              .fingerprint = hash_mix(own ? own->fingerprint : 0) +
                                             (debug ? debug->fingerprint : 0)};
}

static struct span bytes_of(const struct image *image)
{
    return image ? image->bytes : (struct span){0};
}

/* Offsets count through the binary and on through its debug file. False if it is in neither. */
static bool replace_by_offset(struct symbol_sources sources, const char **name)
{
    struct span own = bytes_of(sources.own), debug = bytes_of(sources.debug);
    uintptr_t in_own = (uintptr_t)*name - (uintptr_t)own.bytes;
    uintptr_t in_debug = (uintptr_t)*name - (uintptr_t)debug.bytes;
    *name = (const char *)(in_own < own.size ? in_own : own.size + in_debug);
    return in_own < own.size || in_debug < debug.size;
}

static const char *name_at(struct symbol_sources sources, uintptr_t offset)
{
    struct span own = bytes_of(sources.own);
    return offset < own.size ? span_string(own, offset)
                             : span_string(bytes_of(sources.debug), offset - own.size);
}

/* The symbols follow it, and then the starts of the buckets. */
struct header {
    uint64_t count;
    struct symbol_buckets buckets;
};

static size_t size_of_starts(struct symbol_buckets buckets)
{
    return buckets.count ? ((size_t)buckets.count + 1) * sizeof(uint32_t) : 0;
}

void cached_symbols_put(struct symbol_sources sources, const struct symbols *symbols)
{
    struct cache_key key = key_of(sources);
    struct header header = {.count = symbols->sorted.count, .buckets = symbols->buckets};
    size_t table_size = symbols->sorted.count * sizeof(struct symbol);
    size_t size = sizeof header + table_size + size_of_starts(header.buckets);
    if (!cache_accepts(&key, size))
        return;
    SCOPED(buffer) struct buffer bytes = {0};
    vector_reserve(&bytes, size);
    buffer_put(&bytes, &header, sizeof header);
    buffer_put(&bytes, symbols->sorted.items, table_size);
    buffer_put(&bytes, symbols->bucket_starts, size_of_starts(header.buckets));
    struct symbol *stored = (void *)(bytes.items + sizeof header);
    for (size_t i = 0; i < header.count; i++)
        if (!replace_by_offset(sources, &stored[i].name))
            return;
    cache_put(&key, buffer_span(&bytes));
}

static bool read_table(struct span bytes, struct symbols *out)
{
    struct header header;
    _Static_assert(sizeof header <= CACHE_MIN_ENTRY_SIZE / 2, "every entry has room for it");
    struct cursor cursor = cursor_over(bytes);
    memcpy(&header, cursor_take(&cursor, sizeof header).bytes, sizeof header);
    struct span symbols = cursor_take_array(&cursor, header.count, sizeof(struct symbol));
    if (cursor.failed || header.buckets.shift >= 64 || header.buckets.count > header.count ||
        cursor.left != size_of_starts(header.buckets))
        return false;
    *out = (struct symbols){.sorted = {.items = (void *)symbols.bytes, .count = header.count},
                            .buckets = header.buckets,
                            .bucket_starts = (void *)cursor.at};
    return true;
}

bool cached_symbols_init(struct cached_symbols *cached, struct symbol_sources sources)
{
    struct cache_key key = key_of(sources);
    *cached = (struct cached_symbols){.sources = sources};
    if (cache_get(&key, &cached->entry) && read_table(cached->entry.bytes, &cached->table))
        cached->named = memory_new(cached->table.sorted.count, sizeof *cached->named);
    return cached->named;
}

bool cached_symbols_find(const struct cached_symbols *cached, uint64_t address, size_t index,
                         const struct symbol **out)
{
    if (!cached->named)
        return false;
    const struct symbol *stored = symbols_find_alias(&cached->table, address, index);
    struct symbol symbol = stored ? *stored : (struct symbol){0};
    if (!cache_entry_is_intact(&cached->entry))
        return false;
    *out = NULL;
    if (!stored)
        return true;
    _Atomic(struct symbol *) *slot = &cached->named[stored - cached->table.sorted.items];
    struct symbol *named = atomic_load(slot);
    if (!named) {
        symbol.name = name_at(cached->sources, (uintptr_t)symbol.name);
        OWNED_MEMORY struct symbol *made = memory_copy(&symbol, sizeof symbol);
        if (atomic_compare_exchange_strong(slot, &named, made))
            named = MOVE(made);
    }
    *out = named;
    return true;
}

void cached_symbols_deinit(struct cached_symbols *cached)
{
    for (size_t i = 0; i < cached->table.sorted.count; i++) {
        struct symbol *named = atomic_load_explicit(&cached->named[i], memory_order_relaxed);
        if (named)
            free(named);
    }
    free((void *)cached->named);
    cache_entry_deinit(&cached->entry);
    *cached = (struct cached_symbols){0};
}
