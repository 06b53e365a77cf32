/*
 * The frames that calls were lately found to stand for. Most frames of a sample were in the one
 * before, and this spares them every read of the process. A key has two addresses that were checked
 * together, and that another function does not get together by chance.
 */
#pragma once

#include "runtime/mixed_walk.h"

struct v8_call_key {
    uint64_t code;     /* a return address, or an interpreted function's bytecode */
    uint64_t function; /* the closure, or for baseline code its bytecode */
    uint64_t offset;   /* in the bytecode, where it is interpreted */
};

/** Zero is empty. */
struct v8_recent_calls {
    struct v8_recent_call *slots;
};

/** Add the frames of @p key, if it is known. */
bool v8_recent_calls_replay(const struct v8_recent_calls *calls, struct v8_call_key key,
                            struct mixed_walk *mixed);
/** Keep the frames from @p first on, unless one is unnamed or they are too many. */
void v8_recent_calls_keep(struct v8_recent_calls *calls, struct v8_call_key key,
                          const struct mixed_walk *mixed, size_t first);
void v8_recent_calls_forget(struct v8_recent_calls *calls);
