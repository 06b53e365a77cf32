/* One sample's way through native and managed frames. */
#pragma once

#include "profile/profile.h"
#include "runtime/managed_functions.h"
#include "unwind/walk.h"

struct mixed_frame {
    uint64_t sp;                  /* its caller's is where it ends */
    site_id site;                 /* of a native or unnamed frame, or a stub; otherwise 0 */
    managed_function_id function; /* 0 in a native frame, and where the name is in doubt */
    uint32_t line;                /* or 0 */
    uint8_t runtime;              /* enum runtime_id; RUNTIME_UNKNOWN in a native frame */
    uint8_t flags;                /* enum frame_flag */
};

typedef VECTOR(struct mixed_frame) mixed_frame_list;

struct mixed_walk {
    /* The registers of the frame that is next, the stack copy and the mappings; and the stop. */
    struct walk walk;
    int32_t tid;
    uint64_t time_ns;         /* of the sample, by the monotonic clock */
    mixed_frame_list *frames; /* so far, leaf first */
    struct span captured;     /* its PART_CAPTURED */
    bool is_in_kernel;
};

/**
 * Add a managed frame at the walk's stack pointer. One without a @p function is counted as unnamed,
 * unless a perf map or a jitdump names the code at the walk's pc.
 */
void mixed_walk_add(struct mixed_walk *mixed, enum runtime_id runtime, managed_function_id function,
                    uint32_t line, enum frame_flag flags);
/** The same for code that has only the name of its kind, to which those files are preferred. */
void mixed_walk_add_stub(struct mixed_walk *mixed, enum runtime_id runtime,
                         managed_function_id function);
/** Add the native frame at the walk's pc, for code whose caller only the runtime can find. */
void mixed_walk_add_native(struct mixed_walk *mixed, enum frame_flag flags);
/** Those that a callee must restore, one bit for each DWARF number. */
uint64_t mixed_walk_preserved_registers(const struct arch *arch);
