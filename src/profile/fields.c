#include "profile/fields.h"

#include <inttypes.h>

const struct sample_field *field_find(const struct profile *profile, const struct sample *sample,
                                      const char *name)
{
    for (size_t i = 0; i < sample->field_count; i++)
        if (sample->fields[i].name && !strcmp(profile_text(profile, sample->fields[i].name), name))
            return &sample->fields[i];
    return NULL;
}

void field_put_value(const struct profile *profile, const struct sample_field *field,
                     struct buffer *out)
{
    if (field->unit == UNIT_TEXT)
        buffer_put_text(out, profile_text(profile, field->value));
    else if (field->unit == UNIT_SIGNED)
        buffer_put_format(out, "%" PRId64, (int64_t)field->value);
    else if (field->unit == UNIT_ADDRESS)
        buffer_put_format(out, "0x%" PRIx64, field->value);
    else
        buffer_put_format(out, "%" PRIu64, field->value);
}

json_t *field_json(const struct profile *profile, const struct sample_field *field)
{
    if (field->unit == UNIT_TEXT)
        return field->value ? json_text(profile_text(profile, field->value)) : json_string("");
    if (field->unit == UNIT_SIGNED)
        return json_integer((int64_t)field->value);
    /* JSON's integers do not reach that far. */
    if (field->unit == UNIT_ADDRESS || field->value > INT64_MAX)
        return json_sprintf("0x%" PRIx64, field->value);
    return json_count(field->value);
}
