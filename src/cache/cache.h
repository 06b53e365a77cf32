/*
 * What follows from a binary alone, kept between runs: see docs/symbols.md. Any thread may call
 * these. Nothing here fails: without a usable cache, every entry is absent and none is written.
 */
#pragma once

#include "base/build_id.h"
#include "base/file.h"

/** A smaller result is made again sooner than it is found and checked, so it is not kept. */
enum { CACHE_MIN_ENTRY_SIZE = 32 * 1024 };

struct cache_key {
    const char *kind;         /* such as "symbols": lower-case letters and '_' */
    struct build_id build_id; /* nothing is kept without one */
    uint64_t fingerprint;     /* of all that it was made from, as files can share a build id */
    bool is_verbatim;         /* Sonde's code had no part in it, so it serves every version */
};

/** Zero is none. */
struct cache_entry {
    struct span bytes; /* aligned to a page */
    struct mapped_file file;
    uint64_t checksum;
};

/** Whether cache_put() would try to write @p size bytes. It saves preparing them in vain. */
bool cache_accepts(const struct cache_key *key, size_t size);
/** Keep @p bytes, in place of any entry with that key. False if they were not kept. */
bool cache_put(const struct cache_key *key, struct span bytes);
/** Map the entry for @p key, if there is one and it is undamaged. */
bool cache_get(const struct cache_key *key, struct cache_entry *out);
/**
 * False once the file has been cut short or replaced in place. Its bytes may have read as zeros
 * since, so ask this after reading them, and before using what was read. True for no entry.
 */
bool cache_entry_is_intact(const struct cache_entry *entry);
void cache_entry_deinit(struct cache_entry *entry);
