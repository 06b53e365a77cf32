/*
 * A frame's anchor is a word of the stack that is written whenever the frame is made. While it is
 * not written again, the frame is the same one, and so are all its callers. x86-64 only.
 */
#pragma once

#include "unwind/unwind.h"

/** The outermost anchor that @p input reaches, which is the one to last longest, or 0. */
uint64_t anchor_choose(struct sites *sites, const struct unwind_input *input);
/** That of the innermost frame, or 0. */
uint64_t anchor_of_leaf(struct sites *sites, const struct unwind_input *input);

/**
 * @p outer is the stack from an anchor up. The caller has proof that it was read before the sample,
 * and that the thread did not write the anchor from before that read until the sample. If a frame
 * of the sample has that anchor, and @p outer leads on to the root, that replaces @p out.
 */
bool anchor_unwind(struct sites *sites, const struct unwind_input *input,
                   const struct stack_copy *outer, struct unwound *out);
