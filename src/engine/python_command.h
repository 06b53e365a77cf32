/* Tells before a recording begins whether it will meet Python. */
#pragma once

#include "os/targets.h"

/** Whether the command @p argv is Python, or is a shell, script, make or wrapper that names it. */
bool python_command_is_likely(char *const *argv);
/** The same, or without a command whether one of the first few targets is Python. */
bool python_is_among_targets(const struct targets *targets, char *const *argv);
