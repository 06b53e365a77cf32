/* Whether to have the kernel follow frame pointers, which alone lead off Go's system stack. */
#pragma once

#include "os/targets.h"

enum go_presence {
    GO_UNLIKELY,
    GO_POSSIBLE, /* a shell can start anything, and anything can run on a CPU */
    GO_PRESENT,
};

enum go_presence go_among_targets(const struct targets *targets, char *const *command);
