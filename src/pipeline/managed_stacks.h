/*
 * Unwinds the samples of live processes that have a language's runtime in them. That needs their
 * memory, which goes stale by the millisecond, so it is done in the order stage.
 */
#pragma once

#include "pipeline/code_registry.h"
#include "pipeline/repeated_stack.h"
#include "pipeline/unwind_stage.h"
#include "process/processes.h"

/** Set the first three fields, and leave the rest zero. */
struct managed_stacks {
    struct profile *profile;
    struct code_registry *registry;
    uint16_t kernel_machine; /* EM_* */

    VECTOR(uint32_t) runtimes_by_binary;
    VECTOR(size_t) native_positions; /* of one sample: where each site is among its frames */
    struct repeated_stack repeated;
};

void managed_stacks_note_binary(struct managed_stacks *stacks, struct process *process,
                                struct binary *binary);
/** Start the readers that want it before the first sample. The process must have its memory. */
void managed_stacks_meet(struct managed_stacks *stacks, struct process *process);
/** Whether a reader has its own copy of the code at @p address. */
bool managed_stacks_hold_code(const struct process *process, uint64_t address);
/**
 * For a sample that wants a stack, of a process that has runtimes and its memory. One that gets no
 * mixed frames is left to the unwind stage.
 */
void managed_stacks_unwind(struct managed_stacks *stacks, struct process *process,
                           struct raw_sample *raw);
/** Forget the binaries. It stays usable. */
void managed_stacks_deinit(struct managed_stacks *stacks);
