/* Pairs the functions of one name in several builds, in which addresses and lines have moved. */
#pragma once

#include "profile/routines.h"

/** One routine of one profile. Its strings are in a table that all share. */
struct diff_function {
    uint64_t symbol; /* a string: its name without what a rebuild changes */
    uint32_t id;     /* for the caller */
    uint32_t profile;
    string_id module;     /* 0 unless every profile has it */
    string_id build;      /* of its module */
    string_id file;       /* as in the origin */
    struct origin origin; /* but for its file */
    uint64_t serial;      /* see symbol_serial() */

    string_id qualifier; /* the result */
};

/**
 * Give equal qualifiers to the @p functions that are one, all of which have one symbol. Where it is
 * uncertain which is which, they stay together, since a wrong pair would pass for a change.
 */
void diff_pair_namesakes(struct diff_function *functions, size_t count, struct strings *texts);
