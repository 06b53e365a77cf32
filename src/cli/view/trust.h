/* The lines that tell how far to trust a recording, for `record`, `info` and `report`. */
#pragma once

#include "runtime/hidden_code.h"

#include <stdio.h>

/** Such as "99.8% of stacks are complete", or "no stacks". The caller frees it. */
char *trust_headline(const struct summary *summary);
/**
 * Why there are no samples; the blind spots; each cause that cut @p min_percent of the stacks or
 * more; and each loss. All with their remedies.
 */
void trust_print_causes(const struct profile *profile, const struct summary *summary,
                        const struct hidden_code *code, double min_percent, FILE *out);
/** For a view that has no such lines: the largest part without names. False if there is none. */
bool trust_say_how_to_name(const struct profile *profile, const struct summary *summary,
                           const struct hidden_code *code);
/** Print outside text safely, padded to @p width characters. */
void print_clean(const char *text, int width, FILE *out);
