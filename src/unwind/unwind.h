/*
 * The unwinder: mappings, registers and stack bytes in, sites out. It changes nothing but the cache
 * of rules, so any number of threads can run it at once.
 */
#pragma once

#include "unwind/unwound.h"

/** The most stacks that unwind_together() takes. */
enum { UNWIND_MAX_TOGETHER = 32 };

/** Unwind by short rules, and where one does not suffice by complete ones. */
void unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out);
/** As unwind() for each of @p count inputs, and several times as fast. */
void unwind_together(struct sites *sites, const struct unwind_input *inputs,
                     struct unwound *const *outs, size_t count);
/** The same result by complete rules alone: the reference for the others. */
void unwind_completely(struct sites *sites, const struct unwind_input *input, struct unwound *out);
