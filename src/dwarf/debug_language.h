/* The language of a unit, whichever of its standards the compiler names. */
#pragma once

#include "dwarf/debug_unit.h"

enum debug_language {
    LANGUAGE_OTHER,
    LANGUAGE_ASSEMBLY,
    LANGUAGE_C,
    LANGUAGE_CXX,
    LANGUAGE_FORTRAN,
    LANGUAGE_GO,
};

/** Of @p unit, or if that is NULL or does not say, of @p fallback. */
enum debug_language debug_language_of(const struct debug_unit *unit,
                                      const struct debug_unit *fallback);
