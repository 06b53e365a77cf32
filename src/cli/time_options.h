/* The readers' options that choose times. */
#pragma once

#include "cli/options.h"
#include "report/time_filter.h"

option_parser option_time_range;    /* time_range_options: by the recording's or the wall clock */
option_parser option_elapsed_range; /* time_range_options */

/** --since and --until for a file. Either text may be NULL. */
MUST_CHECK struct error *time_range_by_wall_clock(const char *since, const char *until,
                                                  struct time_range_option *out);
