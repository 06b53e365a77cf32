/* Turns a sample into a stack of the profile: user frames by unwinding or from its chain, then the
 * kernel's. */
#pragma once

#include "pipeline/missing_vdso.h"
#include "pipeline/symbolizer.h"
#include "unwind/unwind.h"

enum { STACKER_RECENT_THREADS = 16 };

struct stack_step {
    frame_id frame;
    stack_id stack;
};

struct stacker {
    struct symbolizer symbolizer;
    uint16_t kernel_machine;
    struct missing_vdsos missing_vdsos;

    VECTOR(frame_id) frames;   /* of the current sample, leaf first */
    struct unwind_input input; /* its `arch` is NULL unless that sample was unwound */
    /* A thread's last stack, root first. The next one mostly shares its outer frames. */
    VECTOR(struct stack_step) recent[STACKER_RECENT_THREADS];
    struct unwound unwound;
};

/** Forget all ids, after the profile or the sites have started afresh. It stays usable. */
void stacker_deinit(struct stacker *stacker);
/** Make @p sample the current one. */
enum stop stacker_find_frames(struct stacker *stacker, struct task *task,
                              const struct record *sample);
/** The stack of @p frames, leaf first. */
stack_id stacker_intern(struct stacker *stacker, int32_t tid, const frame_id *frames, size_t count);
