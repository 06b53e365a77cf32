/*
 * Gives a sample what the unwinder needs of code that was made at run time: the tables that a
 * jitdump has for that moment, and a copy of the instructions around the pc.
 */
#pragma once

#include "pipeline/code_registry.h"
#include "pipeline/raw_batch.h"
#include "process/proc_gate.h"
#include "process/processes.h"
#include "runtime/jit_clock.h"

/** A page of a process with its margins. It serves the samples from before it was read. */
struct code_block {
    int32_t pid;
    uint64_t start, read_ns;
    struct buffer bytes;
};

/** Set the first four fields, and leave the rest zero. */
struct generated_code {
    struct profile *profile;
    struct code_registry *registry;
    struct proc_gate *gate;  /* NULL for the records of a file */
    uint16_t kernel_machine; /* EM_* */

    struct jit_clock clock;
    VECTOR(struct code_block) blocks; /* by a hash of the pid and the page */
};

void generated_code_note_binary(struct process *process, const struct binary *binary);
/** For a sample that wants a stack, of a process that has generated code. */
void generated_code_attach(struct generated_code *code, const struct process *process,
                           struct raw_sample *raw);
void generated_code_note_exec(struct generated_code *code, const struct record *record);
void generated_code_deinit(struct generated_code *code);
