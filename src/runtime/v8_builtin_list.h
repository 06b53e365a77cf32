/* The builtins of a stripped V8, from the two tables in which it lists them for its own use. */
#pragma once

#include "runtime/runtime_reader.h"

/** False unless @p root_register leads to an isolate. The names are borrowed from the image. */
bool v8_builtin_list_read(const struct runtime_process *process, const struct maps *maps,
                          uint64_t root_register, struct symbols *out);
