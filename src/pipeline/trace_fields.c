#include "pipeline/trace_fields.h"

#include "base/buffer.h"

#include <inttypes.h>

enum { MAX_ARRAY_ITEMS = 64 };

/* Whole words are mostly addresses or masks. */
static string_id array_text(struct profile *profile, struct span bytes, size_t item_size)
{
    SCOPED(buffer) struct buffer text = {0};
    struct cursor items = cursor_over(bytes);
    buffer_put_text(&text, "[");
    for (size_t i = 0; items.left >= item_size && i < MAX_ARRAY_ITEMS; i++)
        buffer_put_format(&text, item_size == 8 ? "%s0x%" PRIx64 : "%s%" PRIu64, i ? "," : "",
                          cursor_uint(&items, item_size));
    buffer_put_text(&text, items.left >= item_size ? ",...]" : "]");
    return profile_intern(profile, buffer_text(&text));
}

static struct sample_field decode(struct profile *profile, const struct trace_field *field,
                                  struct span bytes)
{
    if (field->type == TRACE_TEXT)
        return (struct sample_field){.unit = UNIT_TEXT,
                                     .value = strings_intern_sized(
                                         &profile->strings, (const char *)bytes.bytes, bytes.size)};
    if (field->type == TRACE_ARRAY)
        return (struct sample_field){.unit = UNIT_TEXT,
                                     .value = array_text(profile, bytes, field->item_size)};
    struct cursor cursor = cursor_over(bytes);
    uint64_t value = cursor_uint(&cursor, bytes.size), sign = UINT64_C(1) << (8 * bytes.size - 1);
    if (field->type == TRACE_SIGNED)
        return (struct sample_field){.unit = UNIT_SIGNED, .value = (value ^ sign) - sign};
    return (struct sample_field){.unit = field->type == TRACE_POINTER ? UNIT_ADDRESS : UNIT_COUNT,
                                 .value = value};
}

uint32_t trace_fields_decode(struct profile *profile, const struct trace_format *format,
                             struct span raw, struct sample_field out[SAMPLE_MAX_FIELDS])
{
    uint32_t count = 0;
    vector_each (field, &format->fields) {
        struct span bytes = trace_field_bytes(field, raw);
        if (!bytes.bytes || count == SAMPLE_MAX_FIELDS)
            continue;
        out[count] = decode(profile, field, bytes);
        out[count++].name = profile_intern(profile, field->name);
    }
    return count;
}
