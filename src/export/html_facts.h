#pragma once

#include "base/json.h"
#include "profile/names.h"
#include "profile/summary.h"

/** What a recording is of, and how far to trust it, as a new JSON object. */
json_t *html_facts(const struct profile *profile, const struct summary *summary,
                   struct names *names, const char *command);
/** Outside text as a JSON string that stays on one line and reorders nothing. Never null. */
json_t *html_facts_text(const char *text);
