/* What the page draws of a profile's spans: `SpanKind` in web/spans.js. */
#pragma once

#include "base/json.h"
#include "profile/profile.h"

/** The kinds that took longest, each with its longest spans and an even choice of the rest. */
json_t *html_spans(const struct profile *profile, uint64_t origin_ns);
