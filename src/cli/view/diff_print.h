/* How `diff` lays out its results. @p max_rows is 0 for all. */
#pragma once

#include "report/diff_gate.h"

void diff_print_table(const struct diff *diff, const struct gate *gate, uint64_t max_rows,
                      bool has_full_names);
void diff_print_json(const struct diff *diff, const struct gate *gate, uint64_t max_rows);
/** The JSON object of a comparison that could not be made at all. */
void diff_print_json_failure(const char *reason);
