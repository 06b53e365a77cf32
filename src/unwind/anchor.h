/*
 * A frame's anchor is a word of the stack that is written whenever the frame is made. While it is
 * not written again, the frame is the same one, and so are all its callers. x86-64 only.
 */
#pragma once

#include "unwind/unwind.h"

/**
 * An anchor of the stack of @p input that is likely to last, or 0. Its frame is the outermost one
 * that starts within @p max_distance of the stack pointer.
 */
uint64_t anchor_choose(struct sites *sites, const struct unwind_input *input, size_t max_distance);

/**
 * @p outer is the stack from an anchor up. The caller has proof that it was read before the sample,
 * and that the thread did not write the anchor from before that read until the sample. If a frame
 * of the sample has that anchor, and @p outer leads on to the root, that replaces @p out.
 */
bool anchor_unwind(struct sites *sites, const struct unwind_input *input,
                   const struct stack_copy *outer, struct unwound *out);
