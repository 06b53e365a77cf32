/* The registers and the stack on one path through x86-64 code, in terms of those at its start. */
#pragma once

#include "unwind/arch/x86_64_decoder.h"

enum { X86_MAX_LOADS = 2, X86_UNKNOWN = RIP };

/**
 * `origin` plus offsets[0], and then for each load the word at that address plus the next offset.
 * The origin is a register at the start, or X86_UNKNOWN. One above that stands for a stack pointer
 * that was computed, so that what is stored by it can be found again.
 */
struct x86_value {
    uint32_t origin, loads;
    int32_t offsets[X86_MAX_LOADS + 1];
};

struct x86_store {
    struct x86_value address, value;
    uint32_t previous; /* on the same path, counted from 1; or 0 */
};

/** What all paths from one start share. Zero is empty. */
struct x86_memory {
    VECTOR(struct x86_store) stores;
    uint32_t computed_origins;
};

struct x86_state {
    struct x86_value registers[RIP];
    uint32_t last_store;
};

struct x86_state x86_state_at_start(void);
/** Stores through different origins are taken not to overlap, as none may hit a saved register. */
void x86_state_apply(struct x86_state *state, struct x86_memory *memory,
                     const struct x86_instruction *instruction);
void x86_state_forget(struct x86_state *state, struct x86_memory *memory, unsigned number);
struct x86_value x86_state_load(const struct x86_state *state, const struct x86_memory *memory,
                                struct x86_value address);
/** The earliest store on this path whose slot still holds the start's register @p number plus any
 * constant, or NULL. */
const struct x86_store *x86_state_find_saved(const struct x86_state *state,
                                             const struct x86_memory *memory, unsigned number);

struct x86_value x86_value_plus(struct x86_value value, int64_t offset);
/** Whether @p a is @p b plus a constant, which is then in @p distance. */
bool x86_value_distance(struct x86_value a, struct x86_value b, int64_t *distance);
/** The address from which @p value was loaded. False if it was not, or was changed since. */
bool x86_value_source(struct x86_value value, struct x86_value *address);

static inline bool x86_value_equals(struct x86_value a, struct x86_value b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}
