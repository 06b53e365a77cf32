/* One A64 instruction, for code that is in no image. */
#pragma once

#include "unwind/arch/decoder.h"

/** Apply @p word, which is at @p here. Calls and returns through a register are FLOW_INDIRECT. */
struct flow aarch64_apply(struct effects *effects, uint32_t word, uint64_t here);
