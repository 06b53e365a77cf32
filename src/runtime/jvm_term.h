/* A value in terms of the registers at some pc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/**
 * A register plus offsets[0], and then for each load the word there plus the next offset. Zero is
 * unknown, and so that two can be compared as bytes, the offsets that are not used are zero.
 */
struct jvm_term {
    uint8_t is_known, base;
    uint16_t loads;
    int32_t offsets[3];
};

static inline struct jvm_term jvm_term_sum(unsigned base, int64_t offset)
{
    return (struct jvm_term){.is_known = true, .base = base, .offsets = {(int32_t)offset}};
}

static inline struct jvm_term jvm_term_loaded(unsigned base, int64_t offset)
{
    struct jvm_term term = jvm_term_sum(base, offset);
    term.loads = 1;
    return term;
}
