#pragma once

#include <stdint.h>

/** Spread the bits of @p value, so that the low bits of the result can index a table. */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15U;
    return value ^ (value >> 32);
}
