/* The longest waits with their wakers, as `Wait` in web/states.js. */
#pragma once

#include "report/wait_log.h"

/** @p log is finished. Times count from @p start_ns. */
json_t *html_waits(const struct wait_log *log, struct names *names, uint64_t start_ns);
