/* cmocka, with the headers that it needs first, and assertions for Sonde's errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#include <string.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void assert_ok(struct error *error)
{
    if (error)
        fail_msg("unexpected error: %s", error->message);
}

static inline void assert_fails_with(struct error *error, const char *part)
{
    if (!error || !strstr(error->message, part))
        fail_msg("wanted an error with '%s', got: %s", part, error ? error->message : "none");
    error_destroy(error);
}

/** A seeded generator, so that property tests repeat. @p seed must not be 0. */
static inline uint64_t next_random(uint64_t *seed)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return *seed;
}
