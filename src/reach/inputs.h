/* Dumps, recordings and directories of them, read into one coverage. */
#pragma once

#include "reach/input_context.h"

/** Read a file, or every dump and recording below a directory. */
MUST_CHECK struct error *reach_inputs_add(const struct reach_inputs *inputs, const char *path);
