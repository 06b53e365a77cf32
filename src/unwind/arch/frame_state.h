/*
 * Whether interrupted code without tables has its frame, by the instructions that are about to run.
 * Before a prologue has ended and after an epilogue has begun, the frame pointer is the caller's.
 */
#pragma once

#include "unwind/state.h"

enum frame_state {
    FRAME_UNKNOWN,
    FRAME_LIKELY, /* it makes calls or keeps values on the stack, but no epilogue was in reach */
    FRAME_BUILT,
    FRAME_ABSENT,
    FRAME_MOVING, /* it has none, and is moving its return address */
};

/** Offsets are from the stack pointer, but for the last. */
struct x86_frame {
    enum frame_state state;
    int64_t return_offset;      /* where it is absent */
    int64_t rbp_offset;         /* the same for the caller's rbp; negative if that is in rbp */
    int64_t unfinished_rbp_add; /* where it is built: what the prologue has yet to add to rbp */
};

/** @p code is a copy of the instructions around @p pc, and may be empty. */
struct x86_frame x86_64_frame_state(const struct stack_copy *code, uint64_t pc);
/** Where the frame is absent, the return address is in the link register. */
enum frame_state aarch64_frame_state(const struct stack_copy *code, uint64_t pc);
