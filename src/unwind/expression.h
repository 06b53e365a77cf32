/* The DWARF expressions that call-frame information may use. */
#pragma once

#include "unwind/state.h"

enum expression_result { EXPRESSION_OK, EXPRESSION_OUTSIDE_COPY, EXPRESSION_INVALID };

struct expression_context {
    const struct registers *registers;
    const struct stack_copy *stack;
    uint8_t word_size;
};

/** Evaluate @p code, in a bounded number of steps. @p first, unless NULL, is pushed first. */
enum expression_result expression_evaluate(const struct expression_context *context,
                                           struct span code, const uint64_t *first,
                                           uint64_t *value);
