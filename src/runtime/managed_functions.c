#include "runtime/managed_functions.h"

managed_function_id managed_functions_intern(struct managed_functions *functions,
                                             const struct managed_function_name *name)
{
    struct managed_function function = {.runtime = name->runtime, .first_line = name->first_line};
    function.symbol = strings_intern(&functions->strings, name->symbol);
    function.module = strings_intern(&functions->strings, name->module);
    function.file = strings_intern(&functions->strings, name->file);
    return row_set_intern(&functions->rows, function) + 1;
}

void managed_functions_deinit(struct managed_functions *functions)
{
    strings_deinit(&functions->strings);
    row_set_free(&functions->rows);
}
