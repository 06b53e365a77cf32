/* How to step from a frame to its caller, in 8 bytes. */
#pragma once

#include <stdint.h>

enum short_kind {
    SHORT_FROM_SP, /* the CFA is the stack pointer plus `cfa_offset` */
    SHORT_FROM_FP,
    SHORT_ROOT,
    SHORT_NONE, /* only the complete path will do */
};

/** Enough of a row for the common case, in which the pc, sp and frame pointer suffice. */
struct short_rule {
    int32_t cfa_offset : 30;
    uint32_t kind : 2;
    int16_t return_offset; /* from the CFA, or 0 if the address is in the link register */
    int16_t fp_offset;     /* from the CFA, or 0 if the frame pointer is unchanged */
};
