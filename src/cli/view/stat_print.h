/* Counts as a table, as CSV in perf's order of columns, or as JSON. */
#pragma once

#include "stat/stat_plan.h"
#include "stat/stat_table.h"

#include <stdio.h>

struct stat_format {
    const char *separator; /* of CSV, or NULL */
    bool is_json;
    bool is_raw; /* leave multiplexed counts unscaled */
};

struct stat_sheet {
    const struct stat_plan *plan;
    const struct stat_table *table;
    uint64_t interval_end_ns; /* since the start; 0 for a whole run */
    bool has_command_times;
};

/** Write it in one piece, so that the command's own output cannot land inside a line. */
void stat_print(const struct stat_sheet *sheet, const struct stat_format *format, FILE *out);
