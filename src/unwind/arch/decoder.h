/*
 * What infer.c needs of an instruction set. A position is an ELF address, to which a decoder may
 * add bits below its alignment, as ARM's does for Thumb.
 */
#pragma once

#include "unwind/arch/effects.h"

/** One way through the code. */
struct path {
    uint64_t position;
    struct effects effects;
    /* ARM: the condition that this path takes to hold, plus 1, and the rest of an IT block. */
    uint8_t assumed, if_then;
};

static inline uint8_t opposite_assumption(uint8_t assumed)
{
    return ((assumed - 1) ^ 1) + 1;
}

enum flow_kind {
    FLOW_LOST, /* no instruction, a trap, or a jump to who knows where */
    FLOW_NEXT,
    FLOW_JUMP,   /* to `target` */
    FLOW_BRANCH, /* to `target`, or on */
    FLOW_CALL,
    FLOW_SYSTEM_CALL,
    FLOW_RETURN,   /* the function ends, and control will reach the link register's address */
    FLOW_INDIRECT, /* a jump through a register: a tail call, or a switch */
    FLOW_FORK,     /* nothing was run: try `assumed`, and its opposite */
};

struct flow {
    enum flow_kind kind;
    uint64_t target;
};

struct decoder {
    uint8_t system_call_register, exit_number;
    /** The position of the instruction at @p address, or if @p is_call, of the one after it. */
    uint64_t (*locate)(const struct image *image, uint64_t address, bool is_call);
    /** Optional: give a path that starts at an interrupted instruction what it inherits there. */
    void (*resume)(const struct image *image, struct path *path);
    /** Apply the instruction at the path's position, and move past it. */
    struct flow (*step)(const struct image *image, struct path *path);
    /** Where the last prologue before @p position that saves the link register begins, or 0. */
    uint64_t (*find_prologue)(const struct arch *arch, const struct image *image,
                              uint64_t position);
    /** Optional: whether data follows a call, which therefore never returns. */
    bool (*is_data)(const struct image *image, uint64_t position);
    /** Optional: a table of the CPU's own for calls. */
    bool (*find_call_row)(const struct arch *arch, const struct image *image, uint64_t address,
                          struct cfi_row *row);
};

extern const struct decoder decoder_aarch64, decoder_arm;

/** The furthest that a prologue is sought. */
enum { LONGEST_FUNCTION = 16384 };

/** @p size bytes of code, at most 4. 0 outside the image. */
static inline uint32_t code_at(const struct image *image, uint64_t address, size_t size)
{
    struct cursor cursor = cursor_over(image_bytes_at(image, address));
    return cursor_uint(&cursor, size);
}

/** Bits @p high down to @p low of an instruction. */
static inline uint32_t bits(uint32_t word, unsigned high, unsigned low)
{
    return word << (31 - high) >> (31 - high + low);
}

static inline int64_t signed_bits(uint32_t word, unsigned high, unsigned low)
{
    return (int32_t)(word << (31 - high)) >> (31 - high + low);
}
