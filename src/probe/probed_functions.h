/* From a function's name, as the user gives it, to its code. */
#pragma once

#include "probe/probed_files.h"

struct probed_function {
    const struct probed_file *file;
    const struct symbol *symbol;
};

typedef VECTOR(struct probed_function) probed_function_list;

/**
 * Find FUNCTION or FILE:FUNCTION, with its overloads and clones. @p name is set to the part of
 * @p text that is the function's. The error says why there is none.
 */
MUST_CHECK struct error *probed_functions_find(struct probed_files *files, const char *text,
                                               const char **name, probed_function_list *out);
