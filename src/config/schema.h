/* Checks a text message against the fields that its type has, and gives their values. */
#pragma once

#include "config/text_proto.h"

enum field_type {
    TYPE_UINT32,
    TYPE_INT32,
    TYPE_UINT64,
    TYPE_BOOL,
    TYPE_STRING,
    TYPE_ENUM,
    TYPE_MESSAGE
};

/** A list of these ends with an empty one. */
struct field_spec {
    const char *name;
    enum field_type type;
    bool is_repeated;
    const char *choice;              /* fields with the same choice exclude each other */
    const struct field_spec *fields; /* of a message */
    const char *const *values;       /* of an enum: its names by number, then NULL */
};

/** Check one field, and all below it. After that the functions below cannot fail. */
MUST_CHECK struct error *schema_check_value(const struct text_field *field,
                                            const struct field_spec *spec);
/** The name in @p specs that @p name is likely a slip for, or NULL. */
const char *schema_suggest(const struct field_spec *specs, const char *name);

/** The first field of that name in @p message, which may be NULL; or NULL. */
const struct text_field *field_in(const struct text_field *message, const char *name);
/** The next one of the same name. */
const struct text_field *field_again(const struct text_field *field);
/** A number or a boolean; 0 for NULL. */
uint64_t field_number(const struct text_field *field);
/** An enum's number; 0 for NULL. */
size_t field_enum(const struct text_field *field, const char *const *values);

#define field_each(field, message, name)                                                           \
    for (const struct text_field *field = field_in(message, name); field;                          \
         field = field_again(field))
