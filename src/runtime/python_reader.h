/* CPython's frames, from what its sampler captured or else from the sample and the process. */
#pragma once

#include "runtime/runtime_reader.h"

extern const struct runtime_reader python_reader;

/** Whether @p image holds CPython, of any version. */
bool python_is_in_image(struct image *image);
