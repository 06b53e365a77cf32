/* Reads what `simpleperf report-sample --protobuf` writes, and Android Studio saves as .trace. */
#pragma once

#include "profile/profile.h"

bool simpleperf_trace_recognise(struct span bytes);
MUST_CHECK struct error *simpleperf_trace_read(struct span bytes, const char *path,
                                               struct profile *profile, const struct sink *sink);
