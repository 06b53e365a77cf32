/* The names of HotSpot's stubs and intrinsics, of which many share one blob. */
#pragma once

#include "runtime/jvm_layout.h"

struct jvm_stub {
    uint64_t start, end;
    managed_function_id function;
    bool switches_stacks; /* it moves the frames of a virtual thread */
};

struct jvm_stubs {
    const struct runtime_process *process;
    uint64_t list;   /* the address of StubCodeDesc::_list; or 0 where the library is stripped */
    uint64_t newest; /* its first entry, when it was last read */
    VECTOR(struct jvm_stub) known; /* by address */
};

void jvm_stubs_init(struct jvm_stubs *stubs, const struct runtime_process *process);
void jvm_stubs_deinit(struct jvm_stubs *stubs);
/** The stub that holds @p address, or NULL. It is valid until the next call. */
const struct jvm_stub *jvm_stubs_find(struct jvm_stubs *stubs, uint64_t address);
