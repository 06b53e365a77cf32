/* The names and lines of HotSpot's methods, by the address of their Method. */
#pragma once

#include "runtime/jvm_freeing.h"

struct jvm_method {
    managed_function_id function;
    uint32_t first_line;
    uint64_t code, code_size; /* its bytecode, of which a native method has none */
    uint64_t seen_ns;         /* it has been at its address since then */
    uint64_t alive_ns;        /* its class was not yet unloaded then; or 0 */
    uint32_t line_count;
    struct jvm_line {
        uint32_t bci, line;
    } lines[];
};

/** Set the pointers, and leave the rest zero. */
struct jvm_methods {
    const struct jvm_layout *layout;
    struct jvm_freeing *freeing;
    struct managed_functions *functions;
    struct map by_address;
};

/**
 * The method at @p address, or NULL. It is valid until the next call. It may have come there after
 * @p time_ns, unless jvm_method_was_there() says otherwise.
 */
const struct jvm_method *jvm_methods_find(struct jvm_methods *methods, uint64_t address,
                                          uint64_t time_ns);
void jvm_methods_deinit(struct jvm_methods *methods);

static inline bool jvm_method_was_there(const struct jvm_method *method, uint64_t time_ns)
{
    return method->seen_ns <= time_ns;
}

/** The line of a bytecode index, or 0. A negative index is the method's entry. */
uint32_t jvm_method_line(const struct jvm_method *method, int64_t bci);
