/* The rates that `stat` derives from counts. */
#pragma once

#include "perf/event.h"
#include "stat/stat_table.h"

struct stat_metric {
    double value;
    const char *unit; /* NULL for no metric */
    bool is_percent;
};

/** The rate that says most about @p row. Keys index @p events. */
struct stat_metric stat_metric_of(const struct stat_row *row, const stat_rows *rows,
                                  const struct event_list *events, double elapsed_ns);
