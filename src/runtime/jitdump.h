/* The records in which a jitdump gives a function's lines and unwind table. */
#pragma once

#include "elf/image.h"
#include "runtime/jit_table.h"

/**
 * "FILE:LINE" of the code at @p offset in @p symbol, by the @p body of its JIT_CODE_DEBUG_INFO
 * record; or NULL. The caller frees it.
 */
char *jitdump_position(struct span body, const struct jit_symbol *symbol, uint64_t offset,
                       bool is_from_v8);
/** The .eh_frame in the @p body of a JIT_CODE_UNWINDING_INFO record, at its process address. */
struct section jitdump_eh_frame(struct span body, const struct jit_symbol *symbol);
