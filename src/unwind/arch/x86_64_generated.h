/* Generated code and V8's builtins follow the frame pointer, but not while they have no frame. */
#pragma once

#include "unwind/walk.h"

enum generated_step {
    GENERATED_STEPPED,
    GENERATED_STOPPED,
    GENERATED_HAS_FRAME, /* rbp leads to the caller */
};

/** @p builtin is the symbol of @p site, or NULL in generated code. */
enum generated_step x86_64_step_generated(struct walk *walk, const struct site *site,
                                          const struct symbol *builtin);
