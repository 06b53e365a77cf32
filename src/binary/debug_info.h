/* From an address to its inlined calls, files and lines. Each unit is indexed once, on first use.
 */
#pragma once

#include "binary/binary.h"
#include "binary/source_frame.h"

struct debug_info;

/** NULL where neither DWARF nor Go's table is at hand for @p binary, which must outlive it. */
struct debug_info *debug_info_create(struct binary *binary);
void debug_info_destroy(struct debug_info *info);
DEFINE_OWNED(debug_info)

/** Have frames say which of their line's blocks they are in. Call it before the first lookup. */
void debug_info_want_discriminators(struct debug_info *info);
/**
 * Set @p out to the frames at an ELF address: the innermost first, and last the function that holds
 * the code. It is empty where no unit covers the address.
 */
void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frame_list *out);
/**
 * The symbol of @p function, which holds @p address, where @p symbol is that of another function
 * that was folded with it. Otherwise NULL.
 */
const struct symbol *debug_info_own_symbol(struct debug_info *info,
                                           const struct source_function *function, uint64_t address,
                                           const char *symbol);
/** The path of the file that declares @p function, or NULL. It is slower than the rest. */
const char *debug_info_declaring_file(struct debug_info *info,
                                      const struct source_function *function);
/** Whether the unit at @p address is not at hand: it was split off, or is C in stripped Go. */
bool debug_info_lacks_unit(struct debug_info *info, uint64_t address);

struct source_position {
    uint32_t line, column; /* from 1; the latter is 0 if it is unknown */
};

/** What the compiler recorded of a source file's text. */
struct source_evidence {
    const uint8_t *md5;                       /* or NULL */
    VECTOR(struct source_position) positions; /* from which code was made, in no order */
};

/** Of the file @p path, by the unit at @p address. The caller frees the positions. */
struct source_evidence debug_info_evidence(struct debug_info *info, uint64_t address,
                                           const char *path);
