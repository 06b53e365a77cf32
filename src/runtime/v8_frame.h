/* What a sample holds of one of V8's frames: its fixed words, and two registers. */
#pragma once

#include "unwind/walk.h"

/** A word that the frame does not hold yet, or any more, is 0. */
struct v8_frame {
    bool is_of_function;
    uint64_t closure;                   /* without a frame, the register that has it on entry */
    uint64_t bytecode, bytecode_offset; /* in an optimised frame these are any words */
};

/** The frame at the frame pointer, if the code in hand @p has_frame. */
struct v8_frame v8_frame_read(const struct walk *walk, bool has_frame);
/** The marker of the frame at the frame pointer, or a function's context in its place; or 0. */
uint64_t v8_frame_type(const struct walk *walk);
/** An address in the isolate, while V8's code runs. 0 if the register is not known. */
uint64_t v8_root_register(const struct walk *walk);
/** Those to carry over to a caller. They may be overwritten, but count only if objects agree. */
uint64_t v8_kept_registers(const struct arch *arch);
