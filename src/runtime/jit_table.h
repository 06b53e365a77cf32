/* What a JIT compiler says of its code, in a perf map or a jitdump, and since when. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/vector.h"

struct jit_symbol {
    uint64_t start, time_ns;
    const char *name;
    uint32_t size;
};

/** Where a jitdump has more of a symbol: offsets in the file, or 0. */
struct jit_parts {
    uint64_t code;
    uint64_t lines, frames; /* records, with their headers */
};

enum { JIT_RECORD_HEADER_SIZE = 16 };

struct jit_bucket {
    uint32_t *items; /* indexes of symbols, oldest first */
    size_t count, capacity;
};

/** Zero is an empty table. A file is given to it piece by piece, as it grows. */
struct jit_table {
    VECTOR(struct jit_symbol) symbols;
    VECTOR(struct jit_parts) parts; /* of a jitdump, as many as its symbols */
    struct jit_parts next_parts;    /* records that wait for their code */
    uint64_t next_lines_start;      /* the address of the code that those lines are for */
    uint64_t dump_size;             /* what has been added of it */
    VECTOR(struct jit_bucket) buckets;
    struct map buckets_by_key, symbols_by_code_index;
    struct arena names;
    uint32_t used_levels;
    bool has_header, is_from_v8;
    uint8_t word_size;
    uint16_t machine;       /* EM_*, by a jitdump's header */
    uint64_t created_ns;    /* by a jitdump's header */
    bool has_foreign_times; /* a jitdump that counts the CPU's ticks */
};

/**
 * Add the whole lines of @p text, and return their size. A map has no times: the last line is
 * taken to be of @p last_ns, and the others of @p first_ns.
 */
size_t jit_table_add_map(struct jit_table *table, struct span text, uint64_t first_ns,
                         uint64_t last_ns);
/** Add the whole records of @p bytes, and return their size. Its times are CLOCK_MONOTONIC. */
size_t jit_table_add_dump(struct jit_table *table, struct span bytes);
/**
 * The code at @p address at a time. If none was there yet, the first that was described by
 * @p until_ns, since code can run before it is described. Valid until the table grows.
 */
const struct jit_symbol *jit_table_find(const struct jit_table *table, uint64_t address,
                                        uint64_t time_ns, uint64_t until_ns);
/** The same at an unknown time, which gives NULL for an address that was reused. */
const struct jit_symbol *jit_table_find_timeless(const struct jit_table *table, uint64_t address);
void jit_table_deinit(struct jit_table *table);
