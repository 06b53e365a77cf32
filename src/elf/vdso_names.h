#pragma once

#include "elf/symbols.h"

/**
 * Many kernels' vDSOs export only a jump to the function that does the work, which has no symbol.
 * Add those functions to @p out, under the names of their jumps in @p exported.
 */
void vdso_add_jump_targets(const struct image *image, const struct symbols *exported,
                           struct symbols *out);
