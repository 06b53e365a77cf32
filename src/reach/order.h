/* Ordering files, with which a linker puts the code that ran side by side. */
#pragma once

#include "base/buffer.h"
#include "reach/functions.h"

enum order_format { ORDER_FOR_LLD, ORDER_FOR_GOLD };

typedef VECTOR(const struct reach_function *) function_order;

/**
 * The reached functions. Those that most exact runs called come first, as start-up code does, in
 * first-call order; those that were only sampled come last. @p ranks are coverage_rank_runs()'s.
 */
function_order order_functions(const struct functions *functions, const uint32_t *ranks);
/**
 * Write every name of each function, one a line. With @p other_build, write that build's names
 * for the same functions instead. Gives how many functions had a name to write.
 */
size_t order_write(const struct functions *functions, const function_order *order,
                   const struct functions *other_build, enum order_format format,
                   struct buffer *out);
