/* DWARF call-frame information: from an address to the rules that recover its caller. */
#pragma once

#include "dwarf/cfi_entry.h"

/* Rules for higher registers, which hold vectors, are dropped. */
enum { CFI_REGISTERS = 33 };

enum cfi_how {
    CFI_SAME,
    CFI_UNDEFINED,
    CFI_AT_OFFSET,     /* in memory at the CFA plus `offset` */
    CFI_IS_OFFSET,     /* the CFA plus `offset` */
    CFI_IN_REGISTER,   /* `base` plus `offset` */
    CFI_AT_EXPRESSION, /* `offset` is the length of the expression */
    CFI_IS_EXPRESSION,
};

struct cfi_rule {
    uint8_t how, base;
    int32_t offset;
    const uint8_t *expression;
};

/** The CFA, or canonical frame address, is the caller's stack pointer at the call. */
struct cfi_row {
    struct cfi_rule cfa;
    struct cfi_rule registers[CFI_REGISTERS];
    int32_t cfa_offset; /* the last one that was set, which outlives an expression */
    uint8_t return_register;
    bool is_signal_frame;
    bool is_derived;   /* from x86-64 instructions, and not from a table */
    uint64_t function; /* where the function starts, or 0 */
};

/** Decode the row for the ELF address @p address. */
enum cfi_result cfi_find_row(const struct cfi_table *table, uint64_t address, struct cfi_row *row);
