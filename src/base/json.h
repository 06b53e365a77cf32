/* The few additions that Sonde needs to jansson. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdio.h>

/** Call it first: jansson leaves out what it finds no memory for, and most callers cannot tell. */
void json_check_allocations(void);
/** Outside text as a JSON string, which must be valid UTF-8. NULL and "" are unknown: null. */
json_t *json_text(const char *text);
/** A count. jansson's integers are signed, so it saturates. */
json_t *json_count(uint64_t count);
/** Write @p value on one line, and release it. */
void json_write_line(json_t *value, FILE *out);
/** Append @p value without a line break, and release it. */
void json_put(json_t *value, struct buffer *out);
