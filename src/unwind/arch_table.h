/* All the CPUs that there is an unwinder for. */
#pragma once

#include "unwind/arch.h"

/** The architecture of a process under a kernel for @p kernel_machine, or NULL. */
const struct arch *arch_of_process(uint16_t kernel_machine, bool is_32_bit);
