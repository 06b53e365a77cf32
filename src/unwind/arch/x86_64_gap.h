/* A stretch of x86-64 code without unwind tables, and what one pass over it shows of each byte. */
#pragma once

#include "elf/image.h"

enum x86_mark {
    X86_STARTS_INSTRUCTION = 1,
    X86_AFTER_END = 2, /* nothing runs on into it, or only a call and padding */
    X86_CALLED = 4,
    X86_ADDRESS_TAKEN = 8,
    X86_JUMPED_TO = 16,      /* by a jump or a branch, other than that of a loop */
    X86_CROSSED = 32,        /* a near branch leads from one side of it to the other */
    X86_AFTER_POP = 64,      /* a jump whose block restored a callee-saved register */
    X86_AFTER_RELEASE = 128, /* a jump whose block raised the stack pointer in any way */
};

struct x86_gap {
    uint64_t start, end;
    uint8_t marks[];
};

/** The caller frees it. A very large gap is left without marks, by being made empty. */
struct x86_gap *x86_gap_create(const struct image *image, uint64_t start, uint64_t end);

static inline bool x86_gap_holds(const struct x86_gap *gap, uint64_t address)
{
    return address - gap->start < gap->end - gap->start;
}

static inline unsigned x86_gap_marks(const struct x86_gap *gap, uint64_t address)
{
    return x86_gap_holds(gap, address) ? gap->marks[address - gap->start] : 0;
}
