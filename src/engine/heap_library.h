/* Which build of the heap's library a program gets, and whether it can load that. */
#pragma once

#include "base/error.h"

#define HEAP_LIBRARY_HELP "a build of the heap's library for another C library, on the target"

/**
 * The value of LD_PRELOAD with Sonde's own library, or else the @p named one; or why @p command
 * cannot load it. Either may be NULL.
 */
MUST_CHECK struct error *heap_library_preload(const char *named, const char *command, char **out);
