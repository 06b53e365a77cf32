/* Where a tracepoint's fields are in its raw samples, as its `format` file in tracefs says. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

enum trace_type { TRACE_UNSIGNED, TRACE_SIGNED, TRACE_POINTER, TRACE_TEXT, TRACE_ARRAY };

enum trace_place {
    TRACE_IN_PLACE, /* a size of 0 runs to the end of the sample */
    TRACE_DATA_LOC, /* there are 16 bits of offset, then 16 of size */
    TRACE_REL_LOC,  /* the same, counted from the end of those */
};

struct trace_field {
    char *name;
    uint16_t offset, size;
    uint8_t type, place;
    uint8_t item_size; /* of an array: 1, 2, 4 or 8 */
};

struct trace_format {
    uint64_t id;
    char *name;                        /* without its group; or NULL */
    VECTOR(struct trace_field) fields; /* but for those that all tracepoints have */
};

/** What it cannot make sense of is left out. */
struct trace_format *trace_format_create(struct span text);
void trace_format_destroy(struct trace_format *format);

/** The bytes of @p field in a @p raw sample; NULL ones if that is too short. */
struct span trace_field_bytes(const struct trace_field *field, struct span raw);
