/* Spans that a program wrote down itself, one a line: START_NS END_NS TID NAME. */
#pragma once

#include "profile/profile.h"

/** Add them to the spans of @p profile, without their pids. */
MUST_CHECK struct error *marker_file_read(const char *path, struct profile *profile);
