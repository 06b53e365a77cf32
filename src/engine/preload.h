/* Loading one of Sonde's libraries into a command. */
#pragma once

#include "base/error.h"

/** The library called @p name: beside Sonde's executable, or in the prefix where that is. */
MUST_CHECK struct error *preload_find(const char *name, char **path);
/** The value of LD_PRELOAD that adds that library to those already there. */
MUST_CHECK struct error *preload_value(const char *name, char **out);
/** The same for a file that goes before them, to stand in front of a preloaded allocator. */
MUST_CHECK struct error *preload_value_first(const char *path, char **out);
/** Why no library can be preloaded into @p command; NULL if one can, or if it is not found. */
MUST_CHECK struct error *preload_check_command(const char *command);
/* The two halves of that. A file that names no loader gives NULL for it. */
MUST_CHECK struct error *preload_check_program(const char *path, char **its_loader);
bool preload_suits_loader(const char *loader);
/** The value of ASAN_OPTIONS with which a sanitized program accepts another preloaded library. */
char *preload_sanitizer_options(void);
/** What to tell of a command's @p status, as a shell gives it, if a sample can cause it; or NULL.
 */
const char *preload_suspicion(int status);
