#pragma once

#include "base/json.h"
#include "export/export.h"

/** What a recording is of, and how far to trust it, as a new JSON object. */
json_t *html_facts(const struct export_context *context);
/** Outside text as a JSON string that stays on one line and reorders nothing. Never null. */
json_t *html_facts_text(const char *text);
