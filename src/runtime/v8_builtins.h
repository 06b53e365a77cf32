/* V8's builtins and bytecode handlers: generated code that is kept in its binary. */
#pragma once

#include "runtime/runtime_reader.h"
#include "runtime/v8_returns.h"

struct v8_builtin {
    uint64_t address; /* in the ELF file */
    bool is_interpreter;
    bool runs_in_function; /* its frame is that of an interpreted or baseline function */
    v8_return_list returns;
};

/** Set `process`, and leave the rest zero. */
struct v8_builtins {
    const struct runtime_process *process;
    struct map by_address; /* an index plus 1, or NO_BUILTIN */
    VECTOR(struct v8_builtin) known;
    struct symbols listed; /* by the process, for a stripped binary */
    struct map tried_roots;
};

/** The builtin at an ELF address, or NULL. Valid until the next call. */
const struct v8_builtin *v8_builtins_find(struct v8_builtins *builtins, uint64_t address);
/** Where no symbols tell the builtins, look for V8's own list by what may be its root register. */
void v8_builtins_seek_list(struct v8_builtins *builtins, const struct maps *maps,
                           uint64_t root_register);
void v8_builtins_deinit(struct v8_builtins *builtins);
