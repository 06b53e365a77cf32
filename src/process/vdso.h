/* Copies of vDSOs other than Sonde's own. Each function gives NULL where it cannot make one. */
#pragma once

#include "elf/image.h"

/** From the memory of a process, which takes the right to trace it. */
struct image *vdso_of_process(int32_t pid);
/** The one that this kernel gives to 32-bit programs, from a child that is started to show it. */
struct image *vdso_for_32_bit_programs(void);
