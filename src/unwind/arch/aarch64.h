/* For runtimes that step through their own frames on aarch64. */
#pragma once

#include "unwind/walk.h"

/**
 * A frame record does not give the stack pointer. A caller with tables needs it, and has it only
 * if it keeps a record too. For others, @p lowest_sp will do.
 */
bool aarch64_return_by_record(struct walk *walk, uint64_t pc, uint64_t fp, uint64_t lowest_sp);
