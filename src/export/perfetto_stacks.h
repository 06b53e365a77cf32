/* The interned call stacks of one sequence of Perfetto's packets. */
#pragma once

#include "base/buffer.h"
#include "profile/names.h"

/** Set the first two fields, and leave the rest zero. */
struct perfetto_stacks {
    const struct profile *profile;
    struct names *names;

    struct buffer fresh;    /* the fields of an InternedData, for the user to write out and empty */
    struct strings strings; /* of every kind: their ids need only be unique */
    struct map written_strings; /* by kind and id */
    struct map callstacks, frames, mappings;
    uint64_t frame_count;
    VECTOR(uint32_t) path; /* of the current stack, leaf first */
};

/** The iid of a stack. What it is the first to use is added to `fresh`. */
uint64_t perfetto_stacks_intern(struct perfetto_stacks *stacks, stack_id stack, enum stop stop);
void perfetto_stacks_deinit(struct perfetto_stacks *stacks);
