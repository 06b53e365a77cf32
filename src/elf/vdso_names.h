#pragma once

#include "elf/symbols.h"

/**
 * Many kernels' vDSOs export only a jump to the function that does the work, which has no symbol.
 * Add those functions to @p out, under the names of their jumps in @p exported. Add too the
 * address after the return from a signal handler, at which a thread stands while the kernel does
 * it.
 */
void vdso_add_symbols(const struct image *image, const struct symbols *exported,
                      struct symbols *out);
