/* What the files for 32-bit ARM share. */
#pragma once

#include "binary/image.h"

/** Whether an ARM or Thumb call ends at the ELF address @p address. */
bool arm_follows_call(const struct image *image, uint64_t address);
/** Whether the instruction at @p address is ARM and not Thumb, judged by the code around it. */
bool arm_is_arm_code(const struct image *image, uint64_t address);
