/* The names that the source gives functions, for those whose linkage name does not tell. */
#pragma once

#include "dwarf/debug_language.h"
#include "dwarf/debug_nesting.h"

/** Zero is empty. */
struct debug_names {
    struct map nestings; /* by unit */
    struct map scoped;   /* names, by the address of the declaration's bytes */
    struct arena arena;
};

/** An empty nesting of @p unit for a caller that reads it all anyway; NULL if it has one. */
struct debug_nesting *debug_names_begin_unit(struct debug_names *names,
                                             const struct debug_unit *unit);
/** What @p function is declared in, or NULL. */
const struct debug_parent *debug_names_parent(struct debug_names *names,
                                              const struct debug_function *function);
/** "ns::Parser::run" in C++, and "heat::relax" in Fortran; or NULL. It lives as long as @p names.
 */
const char *debug_names_in_source(struct debug_names *names, const struct debug_function *function,
                                  enum debug_language language);
void debug_names_deinit(struct debug_names *names);
