#include "runtime/jit_frames.h"

#include "dwarf/cfi_entry.h"
#include "runtime/jitdump.h"

#include <xxhash.h>

enum { MAX_TABLES = 1 << 17 };

/* The table and its bytes are one allocation. NULL unless it describes the start of the code. */
static struct cfi_table *table_create(struct section eh_frame, uint64_t start, uint8_t word_size)
{
    struct cfi_table *table = memory_new(1, sizeof *table + eh_frame.bytes.size);
    eh_frame.bytes.bytes = memcpy(table + 1, eh_frame.bytes.bytes, eh_frame.bytes.size);
    cfi_table_init_section(table, eh_frame, word_size);
    struct fde fde;
    if (fde_find(table, start, &fde) == CFI_FOUND && fde.start == start)
        return table;
    cfi_table_deinit(table);
    free(table);
    return NULL;
}

/* A table at an address is a binary's identity, so that its rules are cached as a file's are. */
static struct binary *find_binary(struct binary_store *store, const struct jit_symbol *symbol,
                                  struct section eh_frame, uint8_t word_size)
{
    uint64_t hash = XXH3_64bits_withSeed(eh_frame.bytes.bytes, eh_frame.bytes.size,
                                         eh_frame.address + word_size);
    struct binary *binary =
        binary_store_find(store, &(struct binary_query){.path = "//anon", .code_hash = hash | 1});
    if (!binary->jit_frames)
        binary->jit_frames = table_create(eh_frame, symbol->start, word_size);
    return binary->jit_frames ? binary : NULL;
}

void jit_frames_add(struct jit_frames *frames, struct binary_store *store,
                    const struct jit_table *dump, struct span record, bool has_times)
{
    const struct jit_symbol *symbol = &dump->symbols.items[frames->symbol_count++];
    struct mapping mapping = {.start = symbol->start, .end = symbol->start + symbol->size};
    const struct mapping *next = maps_find_from(&frames->maps, mapping.start);
    bool overlaps = next && next->start < mapping.end;
    struct section eh_frame = jitdump_eh_frame(record, symbol);
    if (eh_frame.bytes.size && (has_times || !overlaps) && frames->table_count++ < MAX_TABLES)
        mapping.binary = find_binary(store, symbol, eh_frame, dump->word_size);
    if (mapping.binary || overlaps || !has_times)
        maps_insert(&frames->maps, mapping);
}

void jit_frames_deinit(struct jit_frames *frames)
{
    maps_deinit(&frames->maps);
    *frames = (struct jit_frames){0};
}
