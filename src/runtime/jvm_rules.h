/*
 * HotSpot's code has no unwind tables, and its own walker works only at safepoints. From any other
 * pc, the instructions are followed to a place where the frame is known: a return, a safepoint, or
 * an access to the interpreter's frame.
 */
#pragma once

#include "runtime/jvm_blob.h"
#include "runtime/jvm_cpu.h"

struct jvm_target {
    const struct arch *arch;
    const struct jvm_cpu *cpu;
    unsigned version;
};

/** Its pc is unknown where the code does not show the caller. */
struct jvm_rule jvm_rule_at(const struct jvm_target *target, struct jvm_blob *blob, uint64_t pc,
                            bool is_interrupted);
/** For a blob whose frame is complete. */
struct jvm_rule jvm_rule_of_frame(const struct jvm_target *target, const struct jvm_blob *blob);
/** For code that has no frame. */
struct jvm_rule jvm_rule_of_entry(const struct jvm_target *target);
