/* When the kernel says no: the real obstacle, and the smallest remedy. */
#pragma once

#include "base/error.h"

#include <linux/perf_event.h>

enum open_target { OPEN_OWN_PROCESS, OPEN_OTHER_PROCESS, OPEN_WHOLE_CPU };

/** Explain why perf_event_open() gave the errno @p code, which the error keeps. */
MUST_CHECK struct error *obstacle_explain(int code, const char *event_name,
                                          const struct perf_event_attr *attr,
                                          enum open_target target);
