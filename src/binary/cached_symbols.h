/*
 * A sorted table of symbols in the cache, searched where it is mapped. In place of a name, each
 * symbol has the name's offset in the images from which it came.
 */
#pragma once

#include "cache/cache.h"
#include "elf/symbols.h"

#include <stdatomic.h>

/** The images from which a table comes. Either may be NULL. */
struct symbol_sources {
    const struct image *own, *debug;
};

/** Zero is none. */
struct cached_symbols {
    struct cache_entry entry;
    struct symbols table; /* it borrows from the entry */
    struct symbol_sources sources;
    _Atomic(struct symbol *) *named; /* by index: the symbols that have been found so far */
};

/** Keep the finished table @p symbols, if that is worth it. */
void cached_symbols_put(struct symbol_sources sources, const struct symbols *symbols);
/** Map the table that was kept for @p sources, which must outlive it. False if there is none. */
bool cached_symbols_init(struct cached_symbols *cached, struct symbol_sources sources);
/** As symbols_find_alias(), from any thread. False if there is no table, or it has been damaged. */
bool cached_symbols_find(const struct cached_symbols *cached, uint64_t address, size_t index,
                         const struct symbol **out);
void cached_symbols_deinit(struct cached_symbols *cached);
