/* Loading one of Sonde's libraries into a command. */
#pragma once

#include "base/error.h"

/**
 * The value of LD_PRELOAD that adds the library called @p name to those already there. It is
 * looked for beside Sonde's executable, then in the prefix where that is installed.
 */
MUST_CHECK struct error *preload_value(const char *name, char **out);
/** The same, but it goes before them, as it must to stand in front of a preloaded allocator. */
MUST_CHECK struct error *preload_value_first(const char *name, char **out);
/** Why no library can be preloaded into @p command; NULL if one can, or if it is not found. */
MUST_CHECK struct error *preload_check_command(const char *command);
/** The value of ASAN_OPTIONS with which a sanitized program accepts another preloaded library. */
char *preload_sanitizer_options(void);
/** What to tell of a command's @p status, as a shell gives it, if a sample can cause it; or NULL.
 */
const char *preload_suspicion(int status);
