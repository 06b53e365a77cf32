/*
 * A goroutine's callers, where the copy is of the system stack or has ended before them. They
 * come from the kernel's chain of frame pointers, which is of the same instant as the copy.
 */
#pragma once

#include "unwind/unwound.h"

/**
 * The callers of the last frame of @p out are on another stack. Add those of them that the chain
 * proves, and return the stop.
 */
enum stop go_chain_follow(struct sites *sites, const struct unwind_input *input,
                          struct unwound *out);
/** For a stack whose copy has ended. It is left as it was unless the chain leads to the root. */
bool go_chain_complete(struct sites *sites, const struct unwind_input *input, struct unwound *out);
