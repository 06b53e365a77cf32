/* What following HotSpot's code needs of a CPU. */
#pragma once

#include "runtime/jvm_term.h"
#include "unwind/arch/effects.h"
#include "unwind/arch/x86_64_state.h"

/** One way through the code, and what it has done in terms of the registers at its start. */
struct jvm_path {
    uint64_t pc;
    union {
        struct x86_state x86_64;
        struct effects aarch64;
    };
};

/** What all paths from one start share. */
struct jvm_search {
    struct stack_copy code;
    struct x86_memory x86_memory;
    struct arch arch; /* for which `effects` follows the stores of every register */
};

enum jvm_flow_kind {
    JVM_FLOW_LOST,
    JVM_FLOW_NEXT,
    JVM_FLOW_FRAME_LOAD, /* on, after a load from below the frame pointer */
    JVM_FLOW_BRANCH,
    JVM_FLOW_JUMP, /* `target` is 0 if it is out of the reach of one instruction */
    JVM_FLOW_CALL,
    JVM_FLOW_RETURN,
    JVM_FLOW_JUMP_INDIRECT,
};

struct jvm_flow {
    enum jvm_flow_kind kind;
    uint64_t target;
    /* Of an indirect jump that could be a return: the number of its register, plus 1. */
    uint8_t through;
};

struct jvm_cpu {
    uint8_t thread_register, method_register, bcp_register;
    uint8_t thrower_register; /* has the return address on the way to a handler of exceptions */
    int8_t bcp_slot;          /* in words from the interpreter's frame pointer */
    /** In which the caller's stack pointer is passed to the interpreter. */
    uint8_t (*sender_sp_register)(unsigned version);
    bool (*follows_call)(const struct stack_copy *code, uint64_t pc);

    struct jvm_path (*begin)(struct jvm_search *search, uint64_t pc);
    /** Apply one instruction. A call is taken to have returned, and a return is not taken. */
    struct jvm_flow (*step)(struct jvm_search *search, struct jvm_path *path);
    struct jvm_term (*sum)(const struct jvm_path *path, unsigned number, int64_t offset);
    /** The word at @p offset from where a register points. */
    struct jvm_term (*load)(const struct jvm_search *search, const struct jvm_path *path,
                            unsigned number, int64_t offset);
};

extern const struct jvm_cpu jvm_x86_64, jvm_aarch64;
