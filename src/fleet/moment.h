#pragma once

#include "base/error.h"

/** Parse an age such as "90s", "15m", "2h" or "7d", a UTC date or time, or Unix seconds. */
MUST_CHECK struct error *moment_parse(const char *text, uint64_t *unix_seconds);
/** A date, with or without a time. That may have a fraction and a zone, and is otherwise UTC. */
bool moment_parse_date(const char *text, uint64_t *unix_ns);
