/* What to do about cut stacks, losses and missing names, given how this recording was made. */
#pragma once

#include "runtime/hidden_code.h"

/** NULL if nothing can be done. The caller frees it. */
char *remedy_for_cut(const struct profile *profile, const struct hidden_code *code,
                     const struct cut *cut);
/** What was lost, why, and the remedy: it follows the count. The caller frees it. */
char *remedy_explain_loss(const struct profile *profile, enum loss_cause cause);
const char *remedy_for_uncaught_waits(const struct profile *profile);
/** For a runtime's interpreter or generated code: the option that kept it unread, or @p usual. */
const char *remedy_for_unread(const struct profile *profile, enum runtime_id id, const char *usual);
/** For its frames that are unnamed or inexact. */
const char *remedy_for_doubt(const struct profile *profile, enum runtime_id id);
/** For functions without symbols. The caller frees it. */
char *remedy_for_names(const struct profile *profile);
const char *remedy_for_lines(void);
