/* What V8's own tables tell of its builtins: where an isolate runs them, and their names. */
#pragma once

#include "runtime/runtime_reader.h"

/**
 * V8 wants its builtins near its generated code. Where it cannot map its file there once more, as
 * on some overlay file systems, it copies them. Zero is no copy.
 */
struct v8_builtin_copy {
    uint64_t start, size;
    uint64_t bias; /* an address in it plus this is the ELF address */
};

/** @p roots is any address among the roots of an isolate. */
struct v8_builtin_copy v8_builtin_copy_find(const struct runtime_process *process,
                                            const struct maps *maps, uint64_t roots);
/** For a stripped binary. False unless @p roots is such an address. The image has the names. */
bool v8_builtin_list_read(const struct runtime_process *process, const struct maps *maps,
                          uint64_t roots, struct symbols *out);
