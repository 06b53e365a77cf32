/* What a pattern that matches nothing may have meant. Each gives a new string: "; HINT", or "". */
#pragma once

#include "report/filter.h"

char *near_miss_of_function(const char *pattern, struct names *names);
/** Of the first kind of filter that matches no event, module or function at all. */
char *near_miss_of_filters(const struct filter_settings *settings, const struct profile *profile,
                           struct names *names);
