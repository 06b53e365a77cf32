/* Protobuf's text format, read without a schema into a tree that remembers where things stood. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/error.h"

enum { TEXT_PROTO_MAX_BYTES = 1 << 20, TEXT_PROTO_MAX_DEPTH = 32 };

enum field_form { FIELD_MESSAGE, FIELD_STRING, FIELD_WORD /* a number, a boolean or an enum */ };

struct text_position {
    uint32_t line, column; /* from 1 */
};

/** A list is read as its field repeated. */
struct text_field {
    const char *name;
    enum field_form form;
    const char *text;         /* "" for a message */
    struct text_field *first; /* of a message */
    struct text_field *next;
    struct text_position position, value_position;
};

/** The fields live in @p arena. An error begins with "LINE:COLUMN: ". */
MUST_CHECK struct error *text_proto_parse(struct span text, struct arena *arena,
                                          struct text_field **first);
MUST_CHECK struct error *text_proto_error(struct text_position position, const char *format, ...)
    PRINTF_LIKE(2);
