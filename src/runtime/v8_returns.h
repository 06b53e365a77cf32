/*
 * Where the return address is at each instruction of V8's code, which has no unwind tables. Most
 * of it has a frame, but not in prologues and epilogues, and builtins and bytecode handlers build
 * one only on their slow paths. So every path is followed from the entry.
 */
#pragma once

#include "unwind/arch.h"

enum v8_return_place {
    V8_RETURN_UNREACHED, /* no path that could be followed leads here */
    V8_RETURN_IN_FRAME,
    V8_RETURN_ON_STACK,
    V8_RETURN_IN_REGISTER,
    V8_RETURN_LOST, /* there is no frame, so the frame pointer is still the caller's */
};

struct v8_return {
    uint8_t place;                /* enum v8_return_place */
    uint8_t number;               /* of the register */
    bool has_built_callers_frame; /* as the prologue that all baseline code shares does */
    uint32_t
        depth; /* what lies on the stack above it, or for a register, above the caller's part */
};

struct v8_return_range {
    uint32_t start; /* an offset in the code */
    struct v8_return where;
};

typedef VECTOR(struct v8_return_range) v8_return_list;

struct v8_branch {
    uint32_t end, target; /* offsets in the code */
};

typedef VECTOR(struct v8_branch) v8_branch_list;

enum v8_entry {
    V8_ENTRY_BUILTIN,
    V8_ENTRY_IN_FRAME,   /* a builtin that is jumped to from code that still has its frame */
    V8_ENTRY_JAVASCRIPT, /* has a frame wherever it calls, and wherever it is entered otherwise */
};

/** @p branches may be NULL, or else gets all that the paths have met. */
void v8_returns_derive(const struct arch *arch, struct span code, enum v8_entry entry,
                       v8_return_list *out, v8_branch_list *branches);
/** Before the instruction that holds @p offset has run. */
struct v8_return v8_returns_find(const v8_return_list *returns, uint32_t offset);
/** For an interrupted instruction of code whose entry is not known, by those that follow it. */
struct v8_return v8_return_foresee(const struct arch *arch, const struct stack_copy *code,
                                   uint64_t pc);
