#include "import/protobuf_fields.h"

bool protobuf_next_field(struct cursor *message, struct protobuf_field *out)
{
    if (!message->left)
        return false;
    uint64_t key = cursor_uleb(message), wire_type = key & 7;
    *out = (struct protobuf_field){.number = key >> 3};
    if (wire_type == 0)
        out->value = cursor_uleb(message);
    else if (wire_type == 2)
        out->bytes = cursor_take(message, cursor_uleb(message));
    else if (wire_type == 1 || wire_type == 5)
        out->value = cursor_uint(message, wire_type == 1 ? 8 : 4);
    else
        cursor_fail(message);
    return !message->failed;
}

bool protobuf_read_fields(struct span bytes, struct protobuf_field *fields, size_t count)
{
    struct cursor message = cursor_over(bytes);
    for (struct protobuf_field field; protobuf_next_field(&message, &field);)
        if (field.number < count)
            fields[field.number] = field;
    return !message.failed;
}
