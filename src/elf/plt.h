/* Names for the stubs through which a binary calls other libraries. */
#pragma once

#include "base/arena.h"
#include "elf/symbols.h"

#define PLT_SUFFIX "@plt"

struct plt_extent {
    uint64_t start, end;
};

struct symbol_finder {
    const struct symbol *(*find)(void *context, uint64_t address);
    void *context;
};

/** ELF addresses between which all stubs lie. */
struct plt_extent plt_extent(struct image *image);
/**
 * Add "name@plt" for each stub, by the relocation of the slot through which it jumps. A stub of an
 * indirect function is named after its resolver in @p functions. The names go in @p names.
 */
void plt_add_symbols(struct image *image, struct symbol_finder functions, struct arena *names,
                     struct symbols *out);
