/* The complete path: one frame at a time, with every register. Private to the unwinder. */
#pragma once

#include "unwind/unwound.h"

struct walk {
    struct sites *sites;
    const struct unwind_input *input;
    struct registers registers; /* of the current frame */
    uint64_t address_mask;      /* for return addresses */
    bool is_interrupted;        /* its pc is exact, and no return address */
    bool has_left_signal_stack; /* it was interrupted by a handler that ran on another stack */
    enum stop stop;             /* set by a step that fails */
};

struct walk walk_begin(struct sites *sites, const struct unwind_input *input);
/** Add the current frame to @p out and move to its caller. False at the end of the stack. */
bool walk_step(struct walk *walk, struct unwound *out);
/** End a walk in @p stop, and take back any frame that cannot be a caller. */
void walk_finish(struct sites *sites, const struct arch *arch, enum stop stop, struct unwound *out);

/** Move to the caller as @p row says. */
bool walk_by_row(struct walk *walk, const struct cfi_row *row);
/** Make the caller at @p pc and @p sp the current frame. */
void walk_return(struct walk *walk, uint64_t pc, uint64_t sp);
/** Read a word of the stack. */
bool walk_read(const struct walk *walk, uint64_t address, uint64_t *value);
