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

void cached_symbols_put(struct symbol_sources sources, const struct symbols *symbols)
{
    struct cache_key key = key_of(sources);
    size_t count = symbols->sorted.count, size = count * sizeof(struct symbol);
    if (!cache_accepts(&key, size))
        return;
    OWNED_MEMORY struct symbol *stored = memory_copy(symbols->sorted.items, size);
    for (size_t i = 0; i < count; i++)
        if (!replace_by_offset(sources, &stored[i].name))
            return;
    cache_put(&key, (struct span){(const void *)stored, size});
}

static struct symbols table_of(const struct cached_symbols *cached)
{
    struct span bytes = cached->entry.bytes;
    return (struct symbols){
        .sorted = {.items = (void *)bytes.bytes, .count = bytes.size / sizeof(struct symbol)}};
}

bool cached_symbols_init(struct cached_symbols *cached, struct symbol_sources sources)
{
    struct cache_key key = key_of(sources);
    *cached = (struct cached_symbols){.sources = sources};
    if (cache_get(&key, &cached->entry))
        cached->named = memory_new(table_of(cached).sorted.count, sizeof *cached->named);
    return cached->named;
}

bool cached_symbols_find(const struct cached_symbols *cached, uint64_t address,
                         const struct symbol **out)
{
    if (!cached->named)
        return false;
    struct symbols table = table_of(cached);
    const struct symbol *stored = symbols_find(&table, address);
    struct symbol symbol = stored ? *stored : (struct symbol){0};
    if (!cache_entry_is_intact(&cached->entry))
        return false;
    *out = NULL;
    if (!stored)
        return true;
    _Atomic(struct symbol *) *slot = &cached->named[stored - table.sorted.items];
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
    for (size_t i = 0, count = table_of(cached).sorted.count; i < count; i++) {
        struct symbol *named = atomic_load_explicit(&cached->named[i], memory_order_relaxed);
        if (named)
            free(named);
    }
    free((void *)cached->named);
    cache_entry_deinit(&cached->entry);
    *cached = (struct cached_symbols){0};
}
