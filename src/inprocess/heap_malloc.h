/* Stands in front of malloc() and its relatives in C, which C++ and Rust call too. */
#pragma once

#include <stdbool.h>

/** Before sampling begins: whether the program's malloc() comes here, and is not one of its own. */
bool heap_malloc_is_in_use(void);
