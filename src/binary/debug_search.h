/* Finds the files that hold what was stripped from a binary. The caller owns what is found. */
#pragma once

#include "binary/search_paths.h"

/** The binary whose debug file is sought. */
struct debug_query {
    const char *path; /* as the process saw it */
    struct build_id build_id;
    struct image *image; /* or NULL */
    struct file_search search;
};

/** The debug file of the same build, or else the binary's MiniDebugInfo, or NULL. */
struct image *debug_search(const struct debug_query *query);
/** The file into which dwz moved a part of @p image, or NULL. */
struct image *debug_search_supplement(const struct file_search *search, struct image *image);
