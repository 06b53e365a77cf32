/* The unwinder: registers and stack bytes in, frames out. */
#pragma once

#include "unwind/sites.h"

/* The kernel's largest copy cannot hold more return addresses than this. */
enum { UNWIND_MOST_FRAMES = 8192 };

struct unwind_input {
    const struct arch *arch;
    const struct maps *maps;
    struct registers registers; /* the pc and the stack pointer must be known */
    struct stack_copy stack;
};

/** Leaf first. It is empty only where no mapping holds the pc. */
struct unwound {
    size_t count;
    uint32_t sites[UNWIND_MOST_FRAMES];
};

/** Unwind by short rules, and where one does not suffice by complete ones. */
enum stop unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out);
/** The same result by complete rules alone: the reference for unwind(). */
enum stop unwind_completely(struct sites *sites, const struct unwind_input *input,
                            struct unwound *out);
