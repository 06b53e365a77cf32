/*
 * What gives a language's frames. Which frames there are comes from the sample, and what they mean
 * from the process. All of it runs on one thread, as soon after the sample as can be.
 */
#pragma once

#include "process/process_memory.h"
#include "runtime/mixed_walk.h"

/** One process with a runtime in it. All of this outlives the reader's state. */
struct runtime_process {
    int32_t pid;
    const struct arch *arch;
    struct binary *binary; /* that holds the runtime */
    uint64_t load_bias;    /* an ELF address of that plus this is the process's */
    struct process_memory *memory;
    struct proc_gate *gate; /* for its files in /proc; NULL where its memory is a replay */
    struct managed_functions *functions;
};

enum runtime_step {
    RUNTIME_STEP_NATIVE,  /* nothing was done: the native unwinder takes this frame */
    RUNTIME_STEP_STEPPED, /* the frames were added, and the walk stands at their caller */
    RUNTIME_STEP_ENDED,   /* the walk has its stop */
};

struct runtime_reader {
    enum runtime_id id;
    /** By its symbols. It is asked of every binary that is mapped, so it must be cheap. */
    bool (*is_in)(struct binary *binary);
    /**
     * At the first sample of a process, forked ones too. Returns its state, or NULL. With an error
     * in @p refusal, which the user is shown, the process keeps to native frames. Without one the
     * runtime has not started yet, and a later sample asks again.
     */
    void *(*create)(const struct runtime_process *process, struct error **refusal);
    void (*destroy)(void *state);
    /** Also try create() when Sonde attaches to a process, before there is a sample. */
    bool starts_early;
    /** Optional: called for each frame, from the leaf. A sample may be walked twice. */
    enum runtime_step (*step)(void *state, struct mixed_walk *mixed);
    /**
     * Optional, where all of the runtime's frames are in generated code of which it keeps its own
     * copies: whether @p address is in that.
     */
    bool (*holds_code)(const void *state, uint64_t address);
    /** Optional: when the walk has its stop. It may change the frames in any way, and the stop. */
    void (*finish)(void *state, struct mixed_walk *mixed);
};
