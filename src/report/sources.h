/* The text of source files, by the paths that debug information gives, if it is the build's. */
#pragma once

#include "base/file.h"
#include "base/strings.h"
#include "binary/debug_info.h"

enum source_state {
    SOURCE_MISSING,
    SOURCE_FINE,
    SOURCE_OTHER_CHECKSUM,
    SOURCE_OTHER_LAYOUT, /* no code is where the line table says that it was */
    SOURCE_NEWER,        /* than the build, which has no checksum to prove it right */
};

/** Why the text of such a file is not shown; "" for a fine one. */
const char *source_state_meaning(enum source_state state);

struct source_file {
    enum source_state state;
    char *path; /* where it was found; NULL if it was not */
    struct mapped_file text;
    VECTOR(size_t) line_starts;
};

/** Set the first three fields, and leave the rest zero. */
struct sources {
    const char *const *directories; /* searched first, for each tail of a path */
    size_t directory_count;
    uint64_t built_wall_ns; /* the build is no later than this; 0 if that is unknown */
    struct strings paths;
    VECTOR(struct source_file) files; /* by the id of the path, less one */
};

/** Seek and check the file @p path, which has code at @p address, unless that has been done.
 * Without @p dwarf, only its age tells. */
void sources_add(struct sources *sources, const char *path, struct debug_info *dwarf,
                 uint64_t address);
/** A line of a fine file without its indentation, safe for a terminal; or NULL. Free it. */
char *sources_line(struct sources *sources, const char *path, uint32_t line);
/** The columns that sources_line() took off a line that it gave. */
int sources_indent(struct sources *sources, const char *path, uint32_t line);
void sources_deinit(struct sources *sources);
