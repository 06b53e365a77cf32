/* Which functions did not change. They measure the machine's drift, or a change of load. */
#pragma once

#include "report/diff_noise.h"

struct reference_settings {
    bool is_level_known; /* a cost that stayed the same is a sign of no change */
    double max_drift;    /* with SCALE_RUN, the largest factor that the machine explains */
};

struct references {
    uint8_t *members;  /* by function: a bit for each enum reference */
    size_t count;      /* of the functions in the best */
    double factor;     /* by which the best moved */
    bool has_rival;    /* the data cannot tell which of two sets is the unchanged one */
    bool is_confirmed; /* two functions moved alike, or one stayed level */
};

/** @p selves has the runs of each of @p count functions in turn. */
void references_init(struct references *references, const struct noise_model *model,
                     const struct observation *selves, size_t count,
                     struct reference_settings settings);
void references_deinit(struct references *references);

static inline bool references_have(const struct references *references, enum reference reference,
                                   size_t function)
{
    return references->members[function] >> reference & 1;
}
