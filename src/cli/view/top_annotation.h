/* What `annotate` prints, for the function under the cursor of `top`. */
#pragma once

#include "cli/view/top_view.h"

/** The listing by the samples in @p tally, or why there is none. The caller frees it. */
char *top_annotation(const struct tally *tally, struct names *names, const char *event,
                     const struct top_choice *function);
