/* Functions as people think of them, kept apart by identity, and what to call each. */
#pragma once

#include "binary/debug_info.h"
#include "profile/profile.h"

typedef uint32_t routine_id;

/** The unit that reports add up. Ids are dense, from 1. Namesakes differ in their origins. */
struct routine {
    uint64_t start;   /* of a function without a name, where it is known; otherwise 0 */
    string_id name;   /* 0 if unknown */
    string_id module; /* its path; 0 if unknown */
};

/** What is known of where a function comes from. What is unknown, or does not apply, is 0. */
struct origin {
    uint64_t
        address;    /* of a copy that is not inlined; in the kernel, an offset that is no secret */
    string_id file; /* of a function with internal linkage: a path, or a name from the symtab */
    uint32_t line;  /* only where a file can have several functions of one name */
    uint32_t ordinal, siblings, namesakes; /* as in struct symbol_origin */
    string_id symbol, bare_name; /* what else an option may call it: "__heat_MOD_relax", "relax" */
    uint8_t runtime;             /* enum runtime_id, of a managed function */
    bool is_from_dwarf;          /* or from that runtime */
    bool is_by_address;          /* it has namesakes, from which nothing else tells it apart */
    bool is_go;                  /* so no part of its name is a compiler's suffix */

    /* These give `file`, which is read only when it is needed. */
    struct debug_info *dwarf;
    const struct source_function *source;
};

struct routine_key {
    uint64_t address;
    routine_id first; /* of this name and module */
    string_id file;
    uint32_t line, ordinal;
};

/** Set `profile`, and leave the rest zero. */
struct routines {
    struct profile *profile;
    VECTOR(struct routine_entry *) entries; /* by id, less one */
    ROW_SET(struct routine) names;
    VECTOR(routine_id) first_by_name;
    ROW_SET(struct routine_key) keys;
    VECTOR(routine_id) by_key;
    VECTOR(routine_id) last_shown_by_name;
    struct arena arena;
};

routine_id routines_intern(struct routines *routines, struct routine routine,
                           const struct origin *origin);
/** This and all results below live as long as @p routines. */
const struct routine *routines_get(const struct routines *routines, routine_id id);
const struct origin *routines_origin(struct routines *routines, routine_id id);
/** The same, but `file` may be left out, which spares reading a line table. */
const struct origin *routines_known_origin(const struct routines *routines, routine_id id);
/** Its name, or else "libz.so.1+0x3f20" or "[libz.so.1]". Safe for a terminal. */
const char *routines_name(struct routines *routines, routine_id id);
/** Say that it is in the results, so that its name can clash with others there. */
void routines_show(struct routines *routines, routine_id id);
/** The least that tells it from the namesakes that are shown, such as "a.c"; "" without any. */
const char *routines_qualifier(struct routines *routines, routine_id id);
/** The same among all namesakes in its binary's symbols, whichever of them are shown. */
const char *routines_fixed_qualifier(struct routines *routines, routine_id id);
/** Whether @p text could be its qualifier, whatever is shown. */
bool routines_fits_qualifier(struct routines *routines, routine_id id, const char *text);
void routines_deinit(struct routines *routines);

/** The last @p depth components of @p path. */
const char *path_tail(const char *path, size_t depth);
/** How many of the last components of @p path tell it from @p other. */
size_t path_distinct_depth(const char *path, const char *other);
