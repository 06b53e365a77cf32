/* The functions of a symbol table that share a name, and what tells them apart in any build. */
#pragma once

#include "elf/image.h"

struct symbol_origin {
    const char *file;   /* the STT_FILE symbol of a local function, or "" */
    uint32_t ordinal;   /* from 1, among the `siblings` */
    uint32_t siblings;  /* functions of this name in files of this name */
    uint32_t namesakes; /* functions of this name; 0 where there is no full symbol table */
};

struct namesake {
    uint64_t stem_hash;
    uint32_t symbol, file; /* indexes into the table; the latter is 0 for a global function */
};

/** Zero is the index of no table. It borrows from the image. */
struct namesakes {
    VECTOR(struct namesake) by_stem;
    Elf_Data *table;
    struct span names;
    uint64_t address_mask;
};

/** Index the .symtab of @p image, which may be NULL. False if there is none. */
bool namesakes_init(struct namesakes *namesakes, struct image *image);
/** Of the symbol @p name at @p address. The clones and parts of a function count as one with it. */
struct symbol_origin namesakes_origin(const struct namesakes *namesakes, const char *name,
                                      uint64_t address);
void namesakes_deinit(struct namesakes *namesakes);
