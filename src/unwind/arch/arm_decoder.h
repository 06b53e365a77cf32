/* What the ARM and Thumb decoder offers beside `decoder_arm`. */
#pragma once

#include "elf/image.h"

/** Whether an ARM or Thumb call ends at the ELF address @p address. */
bool arm_follows_call(const struct image *image, uint64_t address);
