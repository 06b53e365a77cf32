/* Reads protobuf messages, a field at a time. */
#pragma once

#include "base/cursor.h"

/** A `number` of 0 is a field that is absent. */
struct protobuf_field {
    uint64_t number, value;
    struct span bytes;
};

/** False at the end, or with `failed` set in @p message. */
bool protobuf_next_field(struct cursor *message, struct protobuf_field *out);
/** The last of each of the fields below @p count, by number. False if the message is damaged. */
bool protobuf_read_fields(struct span bytes, struct protobuf_field *fields, size_t count);
