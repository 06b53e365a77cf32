/* Which symbol is a function's own, where a linker has folded equal functions into one address. */
#pragma once

#include "binary/binary.h"

/** A function's names in DWARF. */
struct declared_names {
    const char *name;   /* the linkage name, or else the bare one */
    const char *scoped; /* or NULL */
};

enum { SYMBOL_MATCH_EXACT = INT32_MAX };

/** How well @p symbol fits the function: the higher the better, and 0 if it is another's. */
int symbol_match(struct declared_names function, const char *symbol);
/** Whether .symver made @p symbol a name of @p address, so that it is no other function's. */
bool symbol_is_version_at(const char *symbol, struct binary *binary, uint64_t address);
/** The best of the symbols at the ELF address @p address, or NULL if none fits. */
const struct symbol *symbol_match_at(struct declared_names function, struct binary *binary,
                                     uint64_t address);
