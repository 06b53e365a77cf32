/* Which namespace, class, module or function of a unit an entry lies in. */
#pragma once

#include "dwarf/debug_unit.h"

struct debug_parent {
    uint64_t offset, end; /* of its entry in the unit, and after its last child */
    uint32_t outer;       /* the index of its own parent, plus one; or 0 */
    uint32_t tag : 16, has_function : 1;
    uint32_t depth;
};

/** Zero has seen no entry. Only parents with a function somewhere inside are kept. */
struct debug_nesting {
    VECTOR(struct debug_parent) parents;
    uint32_t open, depth; /* the former as `outer` */
};

/** Take note of each of the entries below the root, in order. */
void debug_nesting_add(struct debug_nesting *nesting, const struct debug_entry *entry,
                       uint64_t offset);
/** The same for all of @p unit. */
void debug_nesting_add_unit(struct debug_nesting *nesting, const struct debug_unit *unit);
/** The innermost parent of the entry at @p offset, or NULL. */
const struct debug_parent *debug_nesting_find(const struct debug_nesting *nesting, uint64_t offset);
void debug_nesting_deinit(struct debug_nesting *nesting);
