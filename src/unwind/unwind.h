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
    bool is_call; /* the pc is a return address: the walk starts in mid-stack */
};

/** Enough to walk on from most frames. */
struct frame_state {
    uint64_t pc, sp, fp;
};

/** Leaf first. It is empty only where no mapping holds the pc. */
struct unwound {
    size_t count;
    uint64_t wanted; /* where the copy ended: the address that it lacks, or 0 if that is unknown */
    struct frame_state *states; /* the caller's to set: NULL, or room for one for each site */
    uint32_t sites[UNWIND_MOST_FRAMES];
};

/** Unwind by short rules, and where one does not suffice by complete ones. */
enum stop unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out);
/** The same result by complete rules alone: the reference for unwind(). */
enum stop unwind_completely(struct sites *sites, const struct unwind_input *input,
                            struct unwound *out);
/**
 * A hash of the registers that frame @p index had when it made its call, as far as its callee saved
 * them. They stay as they are until that call returns. 0 for the leaf. It needs the `states`.
 */
uint64_t unwind_mark(const struct sites *sites, const struct stack_copy *stack,
                     const struct unwound *unwound, size_t index);
