/* Reads the perf.data of perf and of simpleperf, through the same pipeline as a live recording. */
#pragma once

#include "import/input.h"

/** Whether @p bytes are a perf.data, even of a kind that perf_data_read() refuses. */
bool perf_data_recognise(struct span bytes);
MUST_CHECK struct error *perf_data_read(const struct input *input,
                                        const struct name_settings *settings,
                                        struct profile *profile, const struct sink *sink);
