/*
 * What a run of instructions does to the registers and the stack, in terms of the registers before
 * it. For CPUs with a link register.
 */
#pragma once

#include "unwind/arch.h"

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_CONSTANT, /* `offset` */
    VALUE_SUM,      /* what register `base` held at the start, plus `offset` */
    VALUE_LOADED,   /* what memory held at the start, at that sum */
};

struct value {
    uint8_t kind, base;
    int32_t offset;
};

enum { MAX_STORES = 32, MAX_WATCHED_WORDS = 512 };

struct effects {
    const struct arch *arch;
    struct value registers[CFI_REGISTERS];
    /* Only stores to the stack from the link register and the preserved ones: they may be saves. */
    struct {
        struct value address, value;
    } stores[MAX_STORES];
    uint8_t store_count;
    /* One bit for each word from the first stack pointer up: it has been stored to. */
    uint64_t overwritten[MAX_WATCHED_WORDS / 64];
};

static inline struct value value_constant(int32_t constant)
{
    return (struct value){.kind = VALUE_CONSTANT, .offset = constant};
}

static inline bool value_equals(struct value a, struct value b)
{
    return a.kind != VALUE_UNKNOWN && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

struct value value_plus(struct value value, int64_t addend);
/** @p a plus or minus @p b, where that is a constant. */
struct value value_add(struct value a, struct value b, bool subtracts);

/** The effects of no instructions. */
struct effects effects_none(const struct arch *arch);
void effects_forget(struct effects *effects, unsigned number);
/** Forget the registers that a callee may change. */
void effects_call(struct effects *effects);
/** Load or store the word at @p address. */
void effects_transfer(struct effects *effects, bool loads, unsigned number, struct value address);
/** Load or store the registers of @p mask, lowest first, from @p address up. */
void effects_transfer_many(struct effects *effects, bool loads, uint32_t mask,
                           struct value address);
/** Where the first value of a register has been stored. Unknown if nowhere. */
struct value effects_save_slot(const struct effects *effects, unsigned number);
/** Leave the function as @p row says. The return address ends up in the link register. */
void effects_apply_row(struct effects *effects, const struct cfi_row *row);

/** The row at the start of a run that leaves the function for the link register's address. */
bool effects_row_before_return(const struct effects *effects, struct cfi_row *row);
/** The row at the end of a run that began where the function had no frame yet. */
bool effects_row_after_entry(const struct effects *effects, struct cfi_row *row);
