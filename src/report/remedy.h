/* What to do about cut stacks and losses, given how this recording was made. */
#pragma once

#include "runtime/hidden_code.h"

/** NULL if nothing can be done. The caller frees it. */
char *remedy_for_cut(const struct profile *profile, const struct hidden_code *code,
                     const struct cut *cut);
/** What was lost, why, and the remedy: it follows the count. The caller frees it. */
char *remedy_explain_loss(const struct profile *profile, enum loss_cause cause);
const char *remedy_for_uncaught_waits(const struct profile *profile);
