/* The text of source files, by the paths that debug information gives. */
#pragma once

#include "base/file.h"
#include "base/strings.h"

struct source_file {
    char *path; /* where it was found; NULL if it was not */
    uint64_t changed_ns;
    struct mapped_file text;
    VECTOR(size_t) line_starts;
};

/** Set `directories`, and leave the rest zero. */
struct sources {
    const char *const *directories; /* searched first, for each tail of a path */
    size_t directory_count;
    struct strings paths;
    VECTOR(struct source_file) files; /* by the id of the path, less one */
};

/** A line without its indentation, safe for a terminal; or NULL. The caller frees it. */
char *sources_line(struct sources *sources, const char *path, uint32_t line);
void sources_deinit(struct sources *sources);
