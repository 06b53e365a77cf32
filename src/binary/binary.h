/*
 * Something that a process has mapped as code, with all that could be found of it. Threads may
 * share a binary through the functions here, which take no lock once their part is loaded.
 */
#pragma once

#include "base/once.h"
#include "binary/cached_symbols.h"
#include "binary/debug_search.h"
#include "binary/recorded_symbols.h"
#include "dwarf/cfi_entry.h"
#include "elf/go_table.h"
#include "elf/namesakes.h"
#include "elf/plt.h"

/* Recordings store these values. */
enum binary_kind {
    BINARY_UNKNOWN = 0, /* no mapping holds the address */
    BINARY_FILE = 1,
    BINARY_VDSO = 2,
    BINARY_ANONYMOUS = 3, /* code made at run time */
    BINARY_KERNEL = 4,
};

/* Why a file or a vDSO has no image. Recordings store these values. */
enum binary_problem {
    BINARY_FINE = 0,
    BINARY_MISSING = 1,
    BINARY_MISMATCH = 2, /* the file of that name is another build */
    BINARY_NOT_ELF = 3,
};

struct binary {
    uint32_t id; /* dense, from 1 */
    enum binary_kind kind;
    enum binary_problem problem;
    char *path; /* as the process saw it */
    struct build_id build_id;
    uint64_t code_hash; /* where there is no build id */
    struct image *image;
    struct cfi_table *jit_frames;    /* if it is one function, whose table a jitdump gave */
    struct recorded_table *recorded; /* the store's, or NULL */
    struct file_search search;       /* for the files that go with it */
    /* Set by a user who has ELF addresses although it has no image. */
    atomic_bool is_named_by_debug_file;

    /* Loaded on first use, through the functions below. */
    struct image *debug_image;
    struct symbols symbols, stubs, startup;
    struct cached_symbols cached_symbols; /* spares loading `symbols` to find one */
    struct plt_extent plt;
    struct arena stub_names;
    struct go_table go_table;
    struct namesakes namesakes;
    struct once debug_image_once, symbols_once, lookup_once, stubs_once, go_table_once;
    struct once namesakes_once, startup_once;
};

/** Whether it is code that was made at run time. */
static inline bool binary_is_generated(const struct binary *binary)
{
    return binary->kind == BINARY_ANONYMOUS || binary->problem == BINARY_NOT_ELF;
}

/** The image, or NULL where there is none or its file has been overwritten since. */
struct image *binary_image(const struct binary *binary);
/** The separate debug file, or else the image's MiniDebugInfo, or NULL. */
struct image *binary_debug_image(struct binary *binary);
const struct go_table *binary_go_table(struct binary *binary);
/** Whether it has symbols that a stripped copy of it lacks. */
bool binary_has_unstripped_symbols(struct binary *binary);
/** Every function symbol from every source, aliases included. */
const struct symbols *binary_symbols(struct binary *binary);
/** The function at the ELF address @p address, or NULL. */
const struct symbol *binary_find_symbol(struct binary *binary, uint64_t address);
/** The same if @p index is 0. Then come its other names, and NULL. */
const struct symbol *binary_find_alias(struct binary *binary, uint64_t address, size_t index);
/** As binary_find_symbol(), and also code that has no symbol of its own, such as "memcpy@plt". */
const struct symbol *binary_find_name(struct binary *binary, uint64_t address);
/** What tells the function @p name at @p address from its namesakes. One thread at a time. */
struct symbol_origin binary_symbol_origin(struct binary *binary, const char *name,
                                          uint64_t address);
/** How much of a symbol's @p name to show: a symtab spells a version into it. */
size_t binary_name_length(const char *name);
void binary_destroy(struct binary *binary);
