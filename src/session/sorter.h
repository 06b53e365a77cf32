/* Holds what several sources give, to pass it on in time order. */
#pragma once

#include "profile/profile.h"

struct held_sample {
    struct sample sample;
    size_t first_field; /* in the sorter's `fields` */
};

/** Zero is empty. */
struct sorter {
    VECTOR(struct held_sample) samples;
    VECTOR(struct sample_field) fields;
    VECTOR(struct change) changes;
};

void sorter_add_sample(struct sorter *sorter, const struct sample *sample);
/** Give @p sink, which must take both, all changes and then all samples. */
void sorter_drain(struct sorter *sorter, const struct sink *sink);
void sorter_deinit(struct sorter *sorter);
