/* Tells ARM code from Thumb code. */
#pragma once

#include "elf/image.h"

/** Whether the instruction at @p address is ARM and not Thumb, judged by the code around it. */
bool arm_is_arm_code(const struct image *image, uint64_t address);
