/* What an x86-64 instruction does to the flow of control and to the general registers. */
#pragma once

#include "elf/image.h"

/* By DWARF number. */
enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R11 = R8 + 3, R12, R15 = R8 + 7, RIP };
enum { X86_NO_REGISTER = 0xff };

enum x86_flow {
    X86_NEXT,
    X86_BRANCH, /* to `target`, or on */
    X86_JUMP,
    X86_CALL, /* `target` is 0 if it is indirect */
    X86_RETURN,
    X86_JUMP_BY_SLOT, /* through a pointer at a fixed address, as in a PLT stub */
    X86_JUMP_INDIRECT,
    X86_TRAP, /* also whatever leaves in a way that is not followed */
};

/** All of these move 64 bits. `memory` is `base` plus `offset`. */
enum x86_operation {
    X86_OTHER,
    X86_ADDRESS,  /* reg = base + offset: lea, mov, and add or sub of a constant */
    X86_LOAD,     /* reg = memory */
    X86_STORE,    /* memory = reg */
    X86_PUSH,     /* reg */
    X86_POP,      /* reg */
    X86_EXCHANGE, /* reg and base */
    X86_LEAVE,
};

struct x86_instruction {
    uint64_t target;
    uint64_t reference; /* the address that a lea relative to the pc makes, or 0 */
    int32_t offset;
    uint16_t clobbered; /* registers that change in ways that `operation` does not tell */
    uint8_t length, flow, operation;
    uint8_t reg, base; /* X86_NO_REGISTER for a value or an address that is not followed */
    bool is_padding;
};

/** Decode the start of @p code, which is at @p address. False if it is no known instruction. */
bool x86_decode(struct span code, uint64_t address, struct x86_instruction *out);

static inline bool x86_decode_at(const struct image *image, uint64_t address,
                                 struct x86_instruction *out)
{
    return image_code_segment(image, address) &&
           x86_decode(image_bytes_at(image, address), address, out);
}

static inline bool x86_is_callee_saved(unsigned number)
{
    return number == RBX || number == RBP || (number >= R12 && number <= R15);
}
