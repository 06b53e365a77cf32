/* Rows for Go's functions. Its DWARF knows neither outermost frames nor switches of stacks. */
#pragma once

#include "unwind/arch.h"
#include "unwind/tables.h"

/** An address in a Go function at which a frame stands. */
struct go_site {
    struct go_function function;
    uint64_t address;
    bool is_call;
    bool returns_to_start; /* the return address is the function's first byte: no call made it */
};

/** False outside Go's code. */
bool go_site_at(struct binary *binary, uint64_t address, bool is_call, struct go_site *out);
bool go_find_row(struct tables *tables, const struct arch *arch, const struct go_site *site,
                 struct cfi_row *row);

/** Whether the callers of @p function may be on another stack than its callees. */
bool go_switches_stacks(const struct go_function *function);
/** Whether they also go on without it, perhaps on another thread. */
bool go_leaves_goroutine(const struct go_function *function);
/** Whether it is what a signal's handler, which has a stack of its own, returns to. */
bool go_returns_from_signal(const struct go_function *function);
/** Whether a signal's handler fakes the calls to @p function, from any instruction. */
bool go_is_injected(const struct go_function *function);
/** Whether the runtime puts an address in @p function on stacks, where no call did. */
bool go_is_made_up_caller(const struct go_function *function);
