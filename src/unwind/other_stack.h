/*
 * Why a walk leaves the copy: the stack goes on beyond it, or the callers are on another stack.
 * No record gives the bounds of a stack, so this goes by the code, the mappings and the copy. It
 * only ever decides the stop, never a frame.
 */
#pragma once

#include "unwind/unwound.h"

/** Whether @p address cannot be on the stack that @p sp points into. */
bool other_stack_holds(const struct unwind_input *input, uint64_t sp, uint64_t address);
/** The stop for a frame at @p sp that needs the word at @p address, which is not in the copy. */
enum stop other_stack_stop(const struct unwind_input *input, uint64_t sp, uint64_t address);
/** Whether @p out is cut because one of its functions set the stack pointer to another stack. */
bool other_stack_is_entered(struct sites *sites, const struct arch *arch,
                            const struct unwound *out);
