/*
 * A goroutine's callers, where its thread has moved to the system stack and the copy is of that.
 * They come from the kernel's chain of frame pointers, which is of the same instant as the copy.
 */
#pragma once

#include "unwind/unwound.h"

/**
 * The callers of the last frame of @p out are on another stack. Add those of them that the chain
 * proves, and return the stop.
 */
enum stop go_chain_follow(struct sites *sites, const struct unwind_input *input,
                          struct unwound *out);
