/* One bit for each place in a module's code where an instruction can start. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Its memory is never released, as a handler may be using it, and costs nothing until written. */
struct bitmap {
    atomic_uint *words;
    atomic_uint *used_blocks; /* a bit for each block of words, so that readers skip the rest */
    size_t block_count;
};

/** False where there is no address space for @p code_size bytes of code. */
bool sonde_bitmap_init(struct bitmap *bitmap, size_t code_size);
/** True if the bit for the code at @p offset was clear. Async-signal-safe and lock-free. */
bool sonde_bitmap_set(struct bitmap *bitmap, size_t offset);
void sonde_bitmap_unset(struct bitmap *bitmap, size_t offset);
void sonde_bitmap_clear(struct bitmap *bitmap);
/** Store @p base plus the offset of each set bit, up to @p room of them. Gives how many are set. */
size_t sonde_bitmap_list(const struct bitmap *bitmap, uint64_t base, uint64_t *out, size_t room);
