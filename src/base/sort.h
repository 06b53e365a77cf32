#pragma once

#include <stddef.h>

/**
 * Sort items by the uint64_t with which each begins, keeping equal ones in order. A radix sort:
 * large symbol tables are sorted while samples wait.
 */
void sort_by_leading_key(void *items, size_t count, size_t item_size);
