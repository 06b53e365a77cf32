/* The source file in which each function is defined, from DWARF. */
#pragma once

#include "reach/functions.h"

/** For each of @p functions an id in @p paths, or 0. The caller frees the array. */
string_id *sources_of_functions(struct binary *binary, const struct functions *functions,
                                struct strings *paths);
