/* A function of the source, and a place in it. */
#pragma once

#include "base/vector.h"

struct debug_unit;

/** A function of the source. It lives as long as the debug information, as do all strings here. */
struct source_function {
    const char *name;        /* mangled, or "" */
    const char *source_name; /* with its scopes, where demangling does not give that; or NULL */
    const struct debug_unit *unit; /* with `file`, for debug_info_declaring_file(); or NULL */
    uint32_t file, line;
    bool is_internal;   /* by its linkage, so other files may have functions of this name */
    bool is_overloaded; /* so may its own file, unless the name is mangled */
    bool is_fortran, is_go;
    bool may_be_folded; /* in other languages, the symbols of one address are mere aliases */
};

struct source_frame {
    const struct source_function *function; /* or NULL */
    const char *file;                       /* or NULL */
    uint32_t line;                          /* or 0 */
    uint32_t discriminator;                 /* see debug_info_want_discriminators() */
};

typedef VECTOR(struct source_frame) source_frame_list;
