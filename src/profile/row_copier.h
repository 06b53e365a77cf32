/* Copies rows from one profile to another, each once, with all that they refer to. */
#pragma once

#include "profile/format.h"

/** Set the first fields, and leave the rest zero. */
struct row_copier {
    const struct profile *from;
    struct profile *to;

    VECTOR(uint32_t) ids[CHUNK_NOTES + 1]; /* of each table: those in `to`, by those in `from` */
    VECTOR(stack_id) path;
};

/** The id in `to` of a row of `from`. @p table is from CHUNK_STRINGS to CHUNK_NOTES. */
uint32_t row_copier_copy(struct row_copier *copier, enum chunk_type table, uint32_t id);
/** Forget all ids. It stays usable. */
void row_copier_deinit(struct row_copier *copier);
