/* Runs the JavaScript of its first argument, with its further ones as `args`. */
#include "duktape.h"

#include <stdio.h>

int main(int count, char **words)
{
    duk_context *context = duk_create_heap_default();
    duk_push_array(context);
    for (int i = 2; i < count; i++) {
        duk_push_string(context, words[i]);
        duk_put_prop_index(context, -2, i - 2);
    }
    duk_put_global_string(context, "args");
    int failed = duk_peval_string(context, words[1]);
    puts(duk_safe_to_string(context, -1));
    return failed;
}
