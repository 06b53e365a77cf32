/* The functions of managed languages that samples have met, in any process. */
#pragma once

#include "base/row_set.h"
#include "base/strings.h"
#include "runtime/runtimes.h"

/** Dense, from 1. */
typedef uint32_t managed_function_id;

/** Any text is safe here. */
struct managed_function_name {
    enum runtime_id runtime;
    const char *symbol;  /* as the language's own stack traces have it */
    const char *module;  /* its script, or what else holds it; NULL for the runtime's own stubs */
    const char *file;    /* or NULL */
    uint32_t first_line; /* tells namesakes in one file apart; or 0 */
};

struct managed_function {
    uint32_t runtime; /* enum runtime_id */
    string_id symbol, module, file;
    uint32_t first_line;
};

/** Zero is empty. */
struct managed_functions {
    struct strings strings;
    ROW_SET(struct managed_function) rows;
};

managed_function_id managed_functions_intern(struct managed_functions *functions,
                                             const struct managed_function_name *name);
void managed_functions_deinit(struct managed_functions *functions);

static inline const struct managed_function *
managed_functions_get(const struct managed_functions *functions, managed_function_id id)
{
    return &functions->rows.items[id - 1];
}
