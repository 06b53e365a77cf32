/* For --simpleperf: a call of `sonde record` in the words of `simpleperf record`. */
#pragma once

#include "cli/options.h"
#include "cli/parser.h"

/** Append texts that the caller frees. What has no counterpart there is refused. */
MUST_CHECK struct error *simpleperf_words(const struct parsed_call *parsed, option_texts *out);
