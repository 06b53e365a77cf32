/* C++20 constraints in mangled names, which libiberty reads only from GCC 14 on. */
#pragma once

#include <libiberty/demangle.h>
#include <stdbool.h>

/** A parsed name, for cplus_demangle_print_callback(). */
struct cxx_tree {
    struct demangle_component *root;
    void *memory;
    char *text;
};

/** Parse @p mangled without its constraints. False if it has none, or is beyond the parser. */
bool cxx_tree_init(struct cxx_tree *tree, const char *mangled);
/** Whether a printed tree shows a constraint that was out of reach, and so is not to be used. */
bool cxx_tree_left_constraint(const char *printed);
/** Also after a failure. */
void cxx_tree_deinit(struct cxx_tree *tree);
