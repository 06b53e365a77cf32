/* How `diff` lays out its results. @p most_rows is 0 for all. */
#pragma once

#include "report/diff.h"

void diff_print_table(const struct diff *diff, uint64_t most_rows);
void diff_print_json(const struct diff *diff, uint64_t most_rows);
