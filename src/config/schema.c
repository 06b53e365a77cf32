#include "config/schema.h"

#include "base/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

enum { LONGEST_NAME = 64, MAX_SLIPS = 2 };

static const struct text_field *find_from(const struct text_field *field, const char *name)
{
    while (field && strcmp(field->name, name) != 0)
        field = field->next;
    return field;
}

const struct text_field *field_in(const struct text_field *message, const char *name)
{
    return message ? find_from(message->first, name) : NULL;
}

const struct text_field *field_again(const struct text_field *field)
{
    return find_from(field->next, field->name);
}

static bool parse_boolean(const char *text, uint64_t *value)
{
    *value = strcasecmp(text, "true") == 0 || strcmp(text, "t") == 0 || strcmp(text, "1") == 0;
    return *value || strcasecmp(text, "false") == 0 || strcmp(text, "f") == 0 ||
           strcmp(text, "0") == 0;
}

/* Perfetto reads a leading zero as decimal, and protobuf as octal. Here it is decimal. */
static bool parse_number(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((uint8_t)*text) && !*end && !errno;
}

uint64_t field_number(const struct text_field *field)
{
    uint64_t value = 0;
    if (field && !parse_number(field->text, &value))
        parse_boolean(field->text, &value);
    return value;
}

/* The index of the final NULL if it is none. */
size_t field_enum(const struct text_field *field, const char *const *values)
{
    uint64_t number, index = 0;
    bool is_number = field && parse_number(field->text, &number);
    while (field && values[index] &&
           (is_number ? index != number : strcmp(values[index], field->text) != 0))
        index++;
    return index;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_NAME + 1], length = strnlen(b, LONGEST_NAME);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < LONGEST_NAME; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *schema_suggest(const struct field_spec *specs, const char *name)
{
    for (size_t slips = 0; slips <= MAX_SLIPS; slips++)
        for (const struct field_spec *spec = specs; spec->name; spec++)
            if (edit_distance(name, spec->name) == slips)
                return spec->name;
    return NULL;
}

static struct error *check_field(const struct text_field *message, const struct text_field *field,
                                 const struct field_spec *specs)
{
    const struct field_spec *spec = specs;
    while (spec->name && strcmp(spec->name, field->name) != 0)
        spec++;
    if (!spec->name) {
        const char *meant = schema_suggest(specs, field->name);
        return text_proto_error(field->position, "%s has no field '%s'%s%s", message->name,
                                field->name, meant ? "; perhaps " : "", meant ? meant : "");
    }
    if (!spec->is_repeated && field_again(field))
        return text_proto_error(field_again(field)->position, "%s is given twice", field->name);
    for (const struct field_spec *other = specs; spec->choice && other->name; other++) {
        const struct text_field *rival = find_from(field->next, other->name);
        if (rival && other->choice && strcmp(other->choice, spec->choice) == 0)
            return text_proto_error(rival->position, "%s and %s exclude each other", field->name,
                                    rival->name);
    }
    return schema_check_value(field, spec);
}

static struct error *check_enum(const struct text_field *field, const char *const *values)
{
    if (field->form == FIELD_WORD && values[field_enum(field, values)])
        return NULL;
    SCOPED(buffer) struct buffer known = {0};
    for (const char *const *value = values + 1; *value; value++)
        buffer_put_format(&known, "%s%s", known.count ? ", " : "", *value);
    return text_proto_error(field->value_position,
                            "%s cannot be '%.40s': it is, without quotes, one of %s", field->name,
                            field->text, buffer_text(&known));
}

struct error *schema_check_value(const struct text_field *field, const struct field_spec *spec)
{
    static const uint64_t limits[] = {
        [TYPE_UINT32] = UINT32_MAX, [TYPE_INT32] = INT32_MAX, [TYPE_UINT64] = UINT64_MAX};
    uint64_t value;
    switch (spec->type) {
    case TYPE_MESSAGE:
        if (field->form != FIELD_MESSAGE)
            return text_proto_error(field->value_position, "%s takes fields in braces",
                                    field->name);
        for (const struct text_field *inner = field->first; inner && spec->fields;
             inner = inner->next)
            TRY(check_field(field, inner, spec->fields));
        return NULL;
    case TYPE_STRING:
        return field->form == FIELD_STRING
                   ? NULL
                   : text_proto_error(field->value_position, "%s takes a string in quotes",
                                      field->name);
    case TYPE_ENUM:
        return check_enum(field, spec->values);
    case TYPE_BOOL:
        if (field->form != FIELD_WORD || !parse_boolean(field->text, &value))
            return text_proto_error(field->value_position, "%s is true or false, not '%.40s'",
                                    field->name, field->text);
        return NULL;
    default:
        if (field->form != FIELD_WORD || !parse_number(field->text, &value) ||
            value > limits[spec->type])
            return text_proto_error(
                field->value_position,
                "%s takes a whole number from 0 to %llu, without quotes, not '%.40s'", field->name,
                (unsigned long long)limits[spec->type], field->text);
        return NULL;
    }
}
