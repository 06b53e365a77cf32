/*
 * Gives a sample what the unwinder needs of code that was made at run time: the tables that a
 * jitdump has for that moment, and a copy of the instructions around the pc.
 */
#pragma once

#include "pipeline/code_registry.h"
#include "pipeline/raw_batch.h"
#include "process/processes.h"
#include "runtime/jit_clock.h"

/** Set the first three fields, and leave the rest zero. */
struct generated_code {
    struct profile *profile;
    struct code_registry *registry;
    uint16_t kernel_machine; /* EM_* */

    struct jit_clock clock;
};

void generated_code_note_binary(struct process *process, const struct binary *binary);
/** For a sample that wants a stack, of a process that has generated code. */
void generated_code_attach(struct generated_code *code, const struct process *process,
                           struct raw_sample *raw);
void generated_code_note_exec(struct generated_code *code, const struct record *record);
