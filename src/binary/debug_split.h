/* Split DWARF: the unit that a skeleton stands for, in a .dwo file or a .dwp package. */
#pragma once

#include "binary/binary.h"
#include "dwarf/debug_unit.h"

/** Zero is empty. It owns the files that it opens. */
struct split_units {
    VECTOR(struct image *) images;
    VECTOR(struct debug_file *) files;
    VECTOR(struct image *) packages;
    bool has_packages;
};

/** The unit with the id that @p skeleton asks for, or NULL. */
const struct debug_unit *split_units_find(struct split_units *split, struct binary *binary,
                                          const struct debug_unit *skeleton);
void split_units_deinit(struct split_units *split);
