/* Finds the files that hold what was stripped from a binary. The caller owns what is found. */
#pragma once

#include "binary/binary.h"

/** The debug file of the same build, or else the binary's MiniDebugInfo, or NULL. */
struct image *debug_search(struct binary *binary);
/** The file into which dwz moved a part of @p image, or NULL. */
struct image *debug_search_supplement(const struct binary *binary, struct image *image);
