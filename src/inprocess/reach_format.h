/* What the writers and the reader of reach dumps share. docs/format.md has the layout. */
#pragma once

#include <elf.h>
#include <stddef.h>
#include <stdint.h>

#define REACH_MAGIC "SONDERCH"
#define REACH_SUFFIX ".reach"

enum { REACH_MAGIC_SIZE = 8, REACH_VERSION = 1, REACH_ID_MAX = 32 };

/* A reader skips a chunk of any other type. */
enum reach_chunk {
    REACH_CHUNK_RUN = 1,
    REACH_CHUNK_MODULE = 2,
    REACH_CHUNK_SAMPLED = 3,
    REACH_CHUNK_CALLED = 4,
    REACH_CHUNK_ALSO_CALLED = 5,
};

enum reach_source { REACH_FROM_LIBRARY = 1, REACH_FROM_EXACT = 2, REACH_FROM_RECORDING = 3 };

enum reach_id_kind {
    REACH_ID_BUILD_ID = 1,
    REACH_ID_SEGMENT_HASH = 2, /* by reach_hash_segment() */
    REACH_ID_TEXT_HASH = 3,    /* as a recording names a binary that has no build id */
};

#define REACH_HASH_SEED UINT64_C(0xcbf29ce484222325)

/** 64-bit FNV-1a, continued from @p hash. */
static inline uint64_t reach_hash(uint64_t hash, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/** Add an executable segment to @p hash, less the ELF header, which stripping changes. */
static inline uint64_t reach_hash_segment(uint64_t hash, const uint8_t *bytes, size_t size,
                                          uint64_t file_offset)
{
    size_t skipped = file_offset ? 0 : sizeof(Elf64_Ehdr);
    return size > skipped ? reach_hash(hash, bytes + skipped, size - skipped) : hash;
}
