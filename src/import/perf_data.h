/* Reads the perf.data of perf and of simpleperf, through the same pipeline as a live recording. */
#pragma once

#include "profile/names.h"

/** Whether @p bytes are a perf.data, even of a kind that perf_data_read() refuses. */
bool perf_data_recognise(struct span bytes);
MUST_CHECK struct error *perf_data_read(const struct mapped_file *file, const char *path,
                                        const struct name_settings *settings,
                                        struct profile *profile, const struct sink *sink);
