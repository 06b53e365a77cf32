/* From an address to its inlined calls, files and lines. Each unit is indexed once, on first use.
 */
#pragma once

#include "binary/binary.h"

/** Its strings live as long as the debug information. */
struct source_frame {
    const char *function; /* mangled, or "" */
    const char *file;     /* or NULL */
    uint32_t line;        /* or 0 */
};

typedef VECTOR(struct source_frame) source_frame_list;

struct debug_info;

/** NULL where no DWARF is at hand for @p binary, which must outlive it. */
struct debug_info *debug_info_create(struct binary *binary);
void debug_info_destroy(struct debug_info *info);
DEFINE_OWNED(debug_info)

/**
 * Set @p out to the frames at an ELF address: the innermost first, and last the function that holds
 * the code. It is empty where no unit covers the address.
 */
void debug_info_find(struct debug_info *info, uint64_t address, bool with_lines,
                     source_frame_list *out);
