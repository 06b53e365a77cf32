/* What each of several inputs says of itself, and what of that holds for them all. */
#pragma once

#include "profile/profile.h"

struct input_properties {
    VECTOR(struct property) rows; /* in the strings of the profile that it was read into */
    uint64_t shift_ns;            /* from its own clock to the one that all inputs share */
};

/** Move the profile's properties to @p out, which leaves it none for the next input. */
void input_properties_take(struct profile *profile, struct input_properties *out);
/**
 * Give @p profile every value of the inputs, and then an empty one for each key on which they
 * differ. Its clock becomes the one that began first, so that no shift is negative.
 */
void input_properties_join(struct profile *profile, struct input_properties *inputs, size_t count);
