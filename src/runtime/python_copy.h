/* The calls of the eval loop in a sample, and the values that its copy holds of each. */
#pragma once

#include "runtime/mixed_walk.h"

/** One call of the eval loop. */
struct python_activation {
    size_t position; /* of its native frame */
    site_id site;
    uint64_t sp, end; /* `end` is 0 where the stack has no caller for it */
    struct registers registers;
    bool is_interrupted;
};

enum { PYTHON_MAX_VALUES = 160 };

/** The values of an activation that could be pointers. Those in registers come first. */
struct python_values {
    uint64_t items[PYTHON_MAX_VALUES];
    uint8_t places[PYTHON_MAX_VALUES]; /* a DWARF number, or CFI_REGISTERS plus a word of stack */
    size_t count;
    size_t preserved_count, register_count; /* those that calls preserve are first of all */
};

void python_copy_values(const struct python_activation *activation, const struct walk *walk,
                        struct python_values *out);
