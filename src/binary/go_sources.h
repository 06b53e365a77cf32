/* Inlined calls, files and lines from Go's table, which has them whether or not there is DWARF. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "binary/source_frame.h"
#include "elf/go_table.h"

/** Zero but for the table is ready for use. */
struct go_sources {
    const struct go_table *table;
    struct map functions; /* by the address of their name */
    go_position_list positions;
    struct arena arena;
};

/** Add the frames at @p address to @p out, as debug_info_find() sets them. False outside Go. */
bool go_sources_find(struct go_sources *sources, uint64_t address, bool with_lines,
                     source_frame_list *out);
void go_sources_deinit(struct go_sources *sources);
