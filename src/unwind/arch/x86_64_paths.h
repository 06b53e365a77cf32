/* The frame of x86-64 code, found by following every path from it, or to it. */
#pragma once

#include "unwind/arch/x86_64_callees.h"
#include "unwind/arch/x86_64_gap.h"
#include "unwind/arch/x86_64_state.h"

struct x86_scope {
    struct x86_callees *callees;
    const struct x86_gap *gap;
};

/** The caller's stack pointer and registers, in terms of the registers at one instruction. */
struct x86_frame {
    struct x86_value cfa, registers[RIP];
    uint32_t size; /* by the entry: how far the CFA is above the stack pointer, or 0 */
};

/** What the way to the returns had to assume, from the best to the worst. */
enum x86_evidence {
    X86_DIRECT,
    X86_PAST_CALLS,     /* that callees return */
    X86_PAST_DISPATCH,  /* that an indirect jump leads to the code after it */
    X86_PAST_TAIL_CALL, /* the same of a jump with no frame, or that one after pops leaves */
    X86_NO_RETURN,
    X86_CONTRADICTED,
};

/** Follow the code to its returns. With @p is_call, @p address is where a call returns to. */
enum x86_evidence x86_frame_by_returns(const struct x86_scope *scope, uint64_t address,
                                       bool is_call, struct x86_frame *out);
/** Follow the code from @p entry, where a call has just pushed its return address. */
bool x86_frame_by_entry(const struct x86_scope *scope, uint64_t entry, uint64_t address,
                        bool is_call, struct x86_frame *out);
/** Whether a symbol or a call shows that a function starts here. */
bool x86_is_proven_entry(const struct x86_scope *scope, uint64_t address);
