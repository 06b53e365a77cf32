/*
 * One call of memset() can make thousands of page faults, faster than mixed stacks can be walked.
 * Those samples differ only in registers that no caller depends on, so one walk serves them all.
 */
#pragma once

#include "pipeline/raw_batch.h"

/** Zero holds none. */
struct repeated_stack {
    int32_t tid;
    bool is_in_kernel;
    uint64_t time_ns; /* of the last walk */
    struct registers registers;
    struct buffer bytes;
    mixed_frame_list frames; /* empty where that walk was not kept */
    struct unwound native;
};

/** Give @p raw the frames of the last walk, if it is a moment older and of the same stack. */
bool repeated_stack_take(const struct repeated_stack *last, const struct unwind_input *input,
                         struct raw_sample *raw);
/** After each walk. */
void repeated_stack_keep(struct repeated_stack *last, const struct unwind_input *input,
                         const struct raw_sample *raw);
void repeated_stack_deinit(struct repeated_stack *last);
