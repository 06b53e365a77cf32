/* ARM's exception-handling tables, .ARM.exidx and .ARM.extab. They hold only at calls. */
#pragma once

#include "unwind/arch.h"

/** The row at the call that holds the ELF address @p address. @p arch is ARM's. */
bool exidx_find_row(const struct arch *arch, const struct image *image, uint64_t address,
                    struct cfi_row *row);
