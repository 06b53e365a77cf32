/* The addresses that DWARF's entries cover. */
#pragma once

#include "base/range_index.h"
#include "dwarf/debug_unit.h"

/** Add each range of @p entry to @p out, with @p value. */
void debug_ranges_add(const struct debug_unit *unit, const struct debug_entry *entry,
                      uint32_t value, struct range_index *out);
