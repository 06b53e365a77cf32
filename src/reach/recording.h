/* A profile as one run: every frame of every stack counts as reached. */
#pragma once

#include "reach/input_context.h"

MUST_CHECK struct error *reach_add_recording(const struct reach_inputs *inputs,
                                             const struct mapped_file *file, const char *path);
