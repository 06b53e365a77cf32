/* A sample's fields as people read them. */
#pragma once

#include "base/json.h"
#include "profile/profile.h"

/** The field of @p sample that is called @p name, or NULL. */
const struct sample_field *field_find(const struct profile *profile, const struct sample *sample,
                                      const char *name);
/** Append its value. Text is as the program gave it, so not yet safe for a terminal. */
void field_put_value(const struct profile *profile, const struct sample_field *field,
                     struct buffer *out);
/** A number, or for text and addresses a string. */
json_t *field_json(const struct profile *profile, const struct sample_field *field);
