/* Whether to have the kernel follow frame pointers, which alone lead off Go's system stack. */
#pragma once

#include "os/targets.h"

/** Whether a process or thread that @p targets name is in Go, or else @p command, unless NULL. */
bool go_is_among_targets(const struct targets *targets, char *const *command);
