/* Function symbols by address. */
#pragma once

#include "elf/image.h"

/** Counts in the choice among the names of one address. The first is of an old symbol version. */
enum symbol_rank { SYMBOL_OBSOLETE, SYMBOL_WEAK, SYMBOL_LOCAL, SYMBOL_GLOBAL };

struct symbol {
    uint64_t address;
    const char *name; /* mangled; borrowed from the symbols' source */
    uint32_t size;
    uint8_t rank;
    bool is_open_ended; /* it has no size of its own, and ends at the next symbol or at `size` */
};

/** Zero is an empty table. Add, finish, then find. */
struct symbols {
    VECTOR(struct symbol) sorted;
    /* A large table is cold, and a search of all of it would wait for memory at every step. */
    struct symbol_buckets {
        uint64_t base;         /* bucket N starts at the address base + (N << shift) */
        uint32_t shift, count; /* the latter is 0 where there are none */
    } buckets;
    uint32_t *bucket_starts; /* how many symbols lie before each bucket, and then how many in all */
};

void symbols_add(struct symbols *symbols, struct symbol symbol);
/** Add the functions of the symtab and the dynsym of @p image, which must outlive the table. */
void symbols_add_image(struct symbols *symbols, struct image *image);
/** Sort, with the preferred name last among those of one address. */
void symbols_finish(struct symbols *symbols);
/** Add to a finished table. False if that leaves it to be finished again. */
bool symbols_append(struct symbols *symbols, struct symbol symbol);
/** The symbol that holds @p address, or NULL. Never merely the nearest one. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);
/** As symbols_find() if @p index is 0. Then come that symbol's aliases, and NULL. */
const struct symbol *symbols_find_alias(const struct symbols *symbols, uint64_t address,
                                        size_t index);
void symbols_deinit(struct symbols *symbols);
